cc_binary(
    name = "server",
    deps = [
        "@tfsmith_zero_out//:ops",
        ":main",
    ],
)
