#!/bin/sh
exec "$0.runfiles/com_google_protobuf/prefix/bin/protoc" "$@"
