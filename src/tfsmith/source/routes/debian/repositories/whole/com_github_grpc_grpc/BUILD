# gRPC without TLS and xDS, as its own grpc++_unsecure is. TensorFlow's servers use neither.
package(default_visibility = ["//visibility:public"])

UPB = "src/core/ext/upb-generated/"

CLIENT_CHANNEL = "src/core/ext/filters/client_channel/"

SECURITY = "src/core/lib/security/"

cc_library(
    name = "grpc",
    srcs = glob(
        [
            "src/core/ext/filters/**/*.cc",
            "src/core/ext/transport/chttp2/client/*.cc",
            "src/core/ext/transport/chttp2/server/*.cc",
            "src/core/ext/transport/chttp2/transport/*.cc",
            "src/core/ext/transport/inproc/*.cc",
            "src/core/lib/**/*.cc",
            "src/core/tsi/*.cc",
            "third_party/address_sorting/*.c",
            "third_party/upb/third_party/utf8_range/*.c",
            "third_party/upb/upb/*.c",
            UPB + "google/protobuf/*.c",
            UPB + "google/rpc/*.c",
            UPB + "src/proto/grpc/**/*.c",
            UPB + "validate/*.c",
            UPB + "xds/data/orca/v3/*.c",
            UPB + "xds/service/orca/v3/*.c",
        ],
        exclude = [
            "**/*_windows.cc",
            "**/windows/**",
            CLIENT_CHANNEL + "lb_policy/xds/**",
            CLIENT_CHANNEL + "resolver/google_c2p/**",
            CLIENT_CHANNEL + "resolver/xds/**",
            SECURITY + "**",
            "src/core/ext/filters/load_reporting/**",
            "src/core/ext/filters/rbac/**",
            "src/core/ext/filters/server_config_selector/**",
            "src/core/lib/event_engine/posix_engine/posix_engine_listener_utils.cc",
            "src/core/lib/event_engine/work_queue.cc",
            "src/core/lib/http/httpcli_security_connector.cc",
            "src/core/lib/json/json_util.cc",
            "src/core/lib/matchers/**",
            "src/core/tsi/ssl_transport_security.cc",
            "third_party/upb/upb/conformance_upb.c",
            "third_party/upb/upb/mini_descriptor.c",
            "third_party/upb/upb/mini_table_accessors.c",
            UPB + "src/proto/grpc/lookup/v1/rls_config.upb.c",
        ],
    ) + glob(
        [SECURITY + name for name in [
            "authorization/authorization_policy_provider_vtable.cc",
            "authorization/evaluate_args.cc",
            "authorization/grpc_server_authz_filter.cc",
            "certificate_provider/*.cc",
            "context/*.cc",
            "credentials/*.cc",
            "credentials/alts/*.cc",
            "credentials/composite/*.cc",
            "credentials/fake/*.cc",
            "credentials/insecure/*.cc",
            "credentials/plugin/*.cc",
            "credentials/tls/tls_utils.cc",
            "security_connector/*.cc",
            "security_connector/fake/*.cc",
            "security_connector/insecure/*.cc",
            "transport/*.cc",
            "util/*.cc",
        ]],
        exclude = [
            SECURITY + "credentials/alts/alts_credentials.cc",
            SECURITY + "credentials/channel_creds_registry_init.cc",
            SECURITY + "security_connector/ssl_*.cc",
        ],
    ) + [
        UPB + "google/api/annotations.upb.c",
        UPB + "google/api/http.upb.c",
        "src/core/ext/upbdefs-generated/google/protobuf/descriptor.upbdefs.c",
        "src/core/plugin_registry/grpc_plugin_registry.cc",
        "src/core/plugin_registry/grpc_plugin_registry_noextra.cc",
        "src/core/tsi/alts/handshaker/transport_security_common_api.cc",
    ],
    hdrs = glob(["include/grpc/**/*.h"]),
    copts = ["-Iexternal/com_github_grpc_grpc/" + folder for folder in [
        UPB,
        "src/core/ext/upbdefs-generated",
        "third_party/address_sorting/include",
        "third_party/upb",
        "third_party/xxhash",
    ]],
    includes = ["include"],
    linkopts = ["-pthread"],
    local_defines = ["GRPC_ARES=0"],
    textual_hdrs = glob([
        "src/core/**/*.h",
        "third_party/**/*.h",
        "third_party/upb/upb/*.hpp",
        "third_party/upb/upb/*.inc",
    ]),
    deps = ["@zlib"] + ["@com_google_absl//absl/" + name for name in [
        "base",
        "base:core_headers",
        "cleanup",
        "container:flat_hash_map",
        "container:flat_hash_set",
        "container:inlined_vector",
        "functional:any_invocable",
        "functional:bind_front",
        "functional:function_ref",
        "hash",
        "memory",
        "meta:type_traits",
        "random",
        "status",
        "status:statusor",
        "strings",
        "strings:cord",
        "strings:str_format",
        "synchronization",
        "time",
        "types:optional",
        "types:span",
        "types:variant",
        "utility",
    ]],
)

cc_library(
    name = "grpc++",
    srcs = glob(
        ["src/cpp/%s/*.cc" % folder for folder in ["client", "codegen", "common", "server", "server/health", "thread_manager", "util"]],
        exclude = ["src/cpp/*/" + name for name in [
            "alts_*.cc",
            "auth*.cc",
            "channel_test_peer.cc",
            "cronet_*.cc",
            "error_details.cc",
            "secure_*.cc",
            "tls_*.cc",
            "xds_*.cc",
        ]],
    ) + ["src/cpp/server/orca/call_metric_recorder.cc"],
    hdrs = glob([
        "include/grpc++/**/*.h",
        "include/grpcpp/**/*.h",
    ]),
    copts = [
        "-Iexternal/com_github_grpc_grpc/" + UPB,
        "-Iexternal/com_github_grpc_grpc/third_party/upb",
    ],
    local_defines = ["GRPC_ARES=0"],
    textual_hdrs = glob(["src/cpp/**/*.h"]),
    deps = [
        ":grpc",
        "@com_google_protobuf//:protobuf_headers",
    ],
)

[alias(
    name = name,
    actual = ":grpc++",
) for name in ["grpc++_codegen_proto", "grpc++_unsecure"]]
