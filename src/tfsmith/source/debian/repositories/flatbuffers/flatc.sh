#!/bin/sh
exec "$0.runfiles/flatbuffers/prefix/bin/flatc" "$@"
