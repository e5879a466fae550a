"""Plans a build with a CUDA toolkit that the machine has, or that its user must install."""

from tfsmith import versions
from tfsmith.host.gpus import Toolkit
from tfsmith.problems import diagnose
from tfsmith.releases import Range, version_key
from tfsmith.releases.cuda import cuda_images
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools import gpus
from tfsmith.source.steps import Link

WINDOWS_ROOT = "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"
ONLY_CUDA_NCCL = Range("1.8", "1.12")  # releases for which NCCL 1.3 means "fetch it"
# Their configure searches TF_CUDA_PATHS, and looks nowhere else for cuDNN once it is told a folder.
SEARCHING = Range("1.14")
# Their own tools link with the driver's library, which a machine with no GPU lacks.
NEED_DRIVER_STUB = Range("1.4", "1.13")


def best(builder: PlanBuilder, accepted: Range, capabilities: tuple[str, ...]) -> Toolkit | None:
    """Return the machine's best toolkit: with cuDNN, then knowing these GPUs, then the oldest."""

    def rank(toolkit: Toolkit) -> tuple[bool, bool, tuple[int, ...]]:
        knows_gpus = gpus.all_known(capabilities, toolkit.version)
        return not toolkit.cudnn, not knows_gpus, version_key(toolkit.version)

    fitting = [each for each in builder.host.toolkits if each.version in accepted]
    return min(fitting, key=rank, default=None)


def use(builder: PlanBuilder, toolkit: Toolkit | None, asked: str | None) -> tuple[str, str]:
    """Build with a toolkit, and return the versions of CUDA and cuDNN.

    Without one, the plan names the usual folder of the version that was asked for or tested.
    """
    tested = str(builder.recipe.cuda.value)
    cuda = asked or tested
    cudnn = str(builder.recipe.cudnn.value)
    root = _usual_root(builder, cuda)
    if toolkit:
        cuda = versions.minor(toolkit.version)
        root = toolkit.root.as_posix()
        if toolkit.cudnn:
            cudnn = toolkit.cudnn
        else:
            evidence = [f"looked in  {root}"]
            builder.blockers.append(diagnose("cudnn-not-found", evidence, cudnn=cudnn))
    elif builder.host.here:
        _report_missing(builder, cuda, cudnn)
    _choose_image(builder, cuda)
    pinned = bool(builder.host.here or asked or builder.windows)
    _name_toolkit(builder, root, cuda, cudnn, pinned=pinned)
    _stand_in_for_driver(builder, root)
    reason = f"{builder.release} was tested with CUDA {tested}, and reads it from the machine"
    builder.choose("cuda", f"{cuda}, cuDNN {cudnn} ({root})", reason, builder.recipe.cuda)
    return cuda, cudnn


def _usual_root(builder: PlanBuilder, cuda: str) -> str:
    if builder.windows:
        return f"{WINDOWS_ROOT}/v{cuda}"
    return "/usr/local/cuda"


def _name_toolkit(builder: PlanBuilder, root: str, cuda: str, cudnn: str, *, pinned: bool) -> None:
    """Tell configure of the toolkit. Unless `pinned`, it finds the versions itself if it can."""
    searches = builder.release in SEARCHING
    if pinned or not searches:
        builder.answer(TF_CUDA_VERSION=cuda, TF_CUDNN_VERSION=versions.major(cudnn))
    paths = root
    if not builder.windows:
        paths += ",/usr"
    builder.answer(CUDA_TOOLKIT_PATH=root, TF_CUDA_PATHS=paths)
    if not searches:
        builder.answer(CUDNN_INSTALL_PATH=root)  # it goes on to ldconfig's list
    if builder.release in ONLY_CUDA_NCCL:
        builder.answer(TF_NCCL_VERSION="1.3")


def _stand_in_for_driver(builder: PlanBuilder, root: str) -> None:
    needs_driver = builder.release in NEED_DRIVER_STUB and builder.system == "linux"
    if not needs_driver or builder.host.gpus:
        return
    folder = f"{builder.work}/driver"
    builder.setup.append(Link(f"{root}/lib64/stubs/libcuda.so", f"{folder}/libcuda.so.1"))
    library_path = f"{folder}:{root}/lib64"
    builder.env["LD_LIBRARY_PATH"] = library_path
    builder.building.append(f"--action_env=LD_LIBRARY_PATH={library_path}")


def _report_missing(builder: PlanBuilder, cuda: str, cudnn: str) -> None:
    evidence = [f"installed  CUDA {each.version} in {each.root}" for each in builder.host.toolkits]
    fix = f"install CUDA {cuda} and cuDNN {cudnn}"
    if distros := list(cuda_images(cuda)):
        fix += ", or build in a container that has them: "
        fix += f"tfsmith plan {builder.release} --cuda --platform {distros[0]} --dockerfile"
    builder.blockers.append(diagnose("cuda-not-found", evidence, fix, cuda=cuda))


def _choose_image(builder: PlanBuilder, cuda: str) -> None:
    images = cuda_images(cuda)
    distro = builder.host.platform.distro
    builder.image = images.get(distro or "")
    if builder.image:
        return
    fix = None
    if images:
        fix = f"use --platform {next(iter(images))}"
    facts = {"cuda": cuda, "distro": distro or builder.system}
    builder.no_image = diagnose("cuda-image-missing", (), fix, **facts)
