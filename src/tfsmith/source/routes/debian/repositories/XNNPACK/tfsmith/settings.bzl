"""How XNNPACK is configured. scripts/xnnpack_kernels.py reads this file too, as Python."""

_AVX2 = ["-mf16c", "-mfma", "-mavx2"]
_AVX512 = _AVX2 + ["-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
_VNNI = _AVX512 + ["-mavx512vnni"]
_LOOSE_POINTERS = ["-Wno-incompatible-pointer-types"]  # an error from gcc 14 on
_FP16 = ["-march=armv8.2-a+fp16"] + _LOOSE_POINTERS
_DOT = ["-march=armv8.2-a+dotprod"]
_ARMV8 = ["-marm", "-mfpu=neon-fp-armv8"]
_SCALAR = ["-fno-fast-math", "-fno-math-errno", "-ffp-contract=off"]

# Each family of micro-kernels, with its flags. XNNPACK picks one at run time for the CPU.
FAMILIES = {
    "x86_64": {
        "scalar": _SCALAR,
        "sse": [],
        "sse2": [],
        "ssse3": ["-mssse3"],
        "sse41": ["-msse4.1"],
        # These do not compile with the AVX2 that --cpu can turn on for the whole build.
        "avx": ["-mavx", "-mno-avx2"],
        "f16c": ["-mf16c", "-mno-avx2"],
        "fma3": ["-mf16c", "-mfma", "-mno-avx2"],
        "avx2": _AVX2,
        "avxvnni": _AVX2 + ["-mavxvnni"],
        "avx256skx": _AVX512,
        "avx256vnni": _VNNI,
        "avx512f": ["-mavx512f"],
        "avx512skx": _AVX512,
        "avx512vbmi": _AVX512 + ["-mavx512vbmi"],
        "avx512vnni": _VNNI,
        "avx512amx": _VNNI + ["-mgfni", "-mamx-tile", "-mamx-int8"],
        "avx512fp16": _VNNI + ["-mgfni", "-mavx512fp16"],
    },
    "aarch64": {
        "scalar": _SCALAR,
        "aarch64": ["-march=armv8.2-a+fp16+dotprod"],
        "fp16arith": _FP16,
        "neon": _LOOSE_POINTERS,
        "neon_aarch64": [],
        "neonfma": [],
        "neonfma_aarch64": [],
        "neonfp16": [],
        "neonv8": [],
        "neonfp16arith": _FP16,
        "neonfp16arith_aarch64": _FP16,
        "neondot": _DOT,
        "neondot_aarch64": _DOT,
        "neoni8mm": ["-march=armv8.2-a+i8mm+fp16"],
    },
    "armv7": {
        "scalar": _SCALAR,
        "aarch32": _ARMV8 + ["-march=armv8.2-a+dotprod+fp16"],
        "armsimd32": ["-marm"],
        "fp16arith": _ARMV8 + _FP16,
        "neon": ["-marm"] + _LOOSE_POINTERS,
        "neonfp16": ["-marm", "-mfpu=neon-fp16"],
        "neonfma": ["-marm", "-mfpu=neon-vfpv4"],
        "neonv8": _ARMV8 + ["-march=armv8-a"],
        "neonfp16arith": _ARMV8 + _FP16,
        "neondot": _ARMV8 + _DOT,
    },
}

_EVERYWHERE = ["ASSEMBLY", "CPUINFO", "DWCONV_MULTIPASS", "GEMM_M_SPECIALIZATION", "MEMOPT", "SPARSE"]

# AVX-VNNI-INT8 is left out, as it needs gcc 13.
_ENABLED = {
    "x86_64": [
        "AVX256SKX",
        "AVX256VNNI",
        "AVX512AMX",
        "AVX512F",
        "AVX512FP16",
        "AVX512SKX",
        "AVX512VBMI",
        "AVX512VNNI",
        "AVXVNNI",
    ],
    "aarch64": ["ARM_DOTPROD", "ARM_FP16_SCALAR", "ARM_FP16_VECTOR", "ARM_I8MM"],
    "armv7": ["ARM_DOTPROD", "ARM_FP16_SCALAR", "ARM_FP16_VECTOR"],
}

# With gcc 13 or later XNNPACK uses _Float16, and then fails to compile its reference kernels. This
# macro is its only switch for that: it says that the compiler's version is not to be trusted.
_NO_FLOAT16 = {"x86_64": [], "armv7": [], "aarch64": ["__INTEL_LLVM_COMPILER=0"]}

DEFINES = {
    machine: ["XNN_LOG_LEVEL=0"] + _NO_FLOAT16[machine] + ["XNN_ENABLE_%s=1" % name for name in _EVERYWHERE + names]
    for machine, names in _ENABLED.items()
}

# This delegate never asks for these, such as 4-bit weights. The operators are told that the
# CPU has no such kernels, so that none has to be compiled.
_NEVER_ASKED_FOR = {
    "gemm": [
        "f32_qc4w_gemm",
        "f32_qc8w_gemm",
        "pf32_gemm",
        "qd8_f16_qb4w_gemm",
        "qd8_f16_qc4w_gemm",
        "qd8_f16_qc8w_gemm",
        "qd8_f32_qb4w_gemm",
        "qd8_f32_qc4w_gemm",
        "qp8_f32_qb4w_gemm",
        "qp8_f32_qc4w_gemm",
    ],
    "unary": [
        "f16_to_qs8_cvt",
        "f32_to_qp8_cvt",
        "qs8_to_f16_cvt",
    ],
    "binary": ["f32_vcopysign"],
}

# exp.cc and tiles.cc choose the kernels for these.
_CHOSEN_HERE = ["f32_exp", "qd8_f32_qc8w_gemm"]

OPERATOR_DEFINES = ["xnn_init_%s_config=tfsmith_%s_config" % (name, name) for name in _CHOSEN_HERE] + [
    "xnn_init_%s_config=xnn_no_%s_config" % (name, kind)
    for kind, names in _NEVER_ASKED_FOR.items()
    for name in names
]

CONFIG_SOURCES = ["src/configs/*.c", "src/tables/*.c"]

OPERATOR_SOURCES = [
    "src/*.c",
    "src/enums/*.c",
    "src/operators/*.c",
    "src/reference/*.cc",
    "src/subgraph/*.c",
    "tfsmith/*.c",
    "tfsmith/*.cc",
]

# A source of ours includes each of these.
REPAIRED = ["src/subgraph/deprecated.c", "src/subgraph/static-constant-pad.c"]

# Without scheduling, gcc keeps fewer of a kernel's sums in registers.
_SCHEDULE = ["-fschedule-insns", "-fsched-pressure"]
_BLEND = ["-include", "external/XNNPACK/tfsmith/blend.h"]

# benchmarks/lite_families.py finds the families that need these.
GCC_CURES = {
    "avx": _SCHEDULE + _BLEND,
    "f16c": _BLEND,
    "fma3": _SCHEDULE + _BLEND,
    "avx512f": _SCHEDULE,
    "avx512skx": _SCHEDULE,
    "avx512vnni": _SCHEDULE,
}
