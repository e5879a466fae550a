import json

from tfsmith.host import windows


def test_vswhere_gives_the_studios_that_have_cxx_newest_first(program, tmp_path, monkeypatch):
    def instance(name, version, *parts):
        for part in parts:
            program(f"{name}/VC/{part}")
        return {"installationPath": str(tmp_path / name), "installationVersion": version}

    tools = [f"Tools/MSVC/{version}/bin/cl.exe" for version in ("14.9.1", "14.16.27023")]
    community = instance("2017 社区", "15.9.28307.1", *tools)
    listings = {
        "-products": [community, instance("no c++", "17.8.1"), instance("b", "16.11.5", tools[0])],
        "-legacy": [community, instance("14.0", "14.0", "vcvarsall.bat")],
    }
    for name, listing in listings.items():
        (tmp_path / name).write_text(json.dumps(listing, ensure_ascii=False), encoding="utf-8")
    program("Microsoft Visual Studio/Installer/vswhere.exe", f'cat "{tmp_path}/$1"')
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    found = windows.visual_studios()
    assert [one.year for one in found] == ["2019", "2017", "2015"]
    assert (found[1].vc, found[1].tools_version) == (tmp_path / "2017 社区/VC", "14.16.27023")

    program("Microsoft Visual Studio/Installer/vswhere.exe", "echo Error 0x57")
    assert windows.visual_studios() == ()


def test_the_bash_of_git_is_not_msys2(program, tmp_path, monkeypatch):
    monkeypatch.setenv("BAZEL_SH", str(program("root/usr/bin/bash.exe")))
    assert windows.msys2() is None
    program("root/usr/bin/pacman.exe")
    assert windows.msys2() == tmp_path / "root"
