"""What code in the sandbox may read: the system's programs and the project's toolchain."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
ETC = """alternatives ca-certificates ca-certificates.conf fonts gai.conf group host.conf hosts ld.so.cache ld.so.conf
ld.so.conf.d localtime mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/certs protocols resolv.conf
services ssl/certs ssl/cert.pem ssl/openssl.cnf timezone"""
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
VERSION_MANAGER = ("versions", "installs", "libexec", "bin", "plugins", "pyenv.d", "rbenv.d", "version")
CACHES = {
    "RUSTUP_HOME": (".rustup", ""),
    "CARGO_HOME": (".cargo", "registry"),
    "GOMODCACHE": ("go/pkg/mod", ""),
    "PYENV_ROOT": (".pyenv", "versions"),
    "COREPACK_HOME": (".cache/node/corepack", ""),
}
NAMED = ("JAVA_HOME", "GOROOT", "GEM_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR")


def search_path(repo: str | None) -> list[Path]:
    """The repository's own environment, then the user's PATH, then pitbird's interpreter."""
    own = [Path(repo) / part for part in (".venv/bin", "venv/bin", "node_modules/.bin")] if repo else []
    listed = [Path(part) for part in os.environ.get("PATH", os.defpath).split(os.pathsep)]
    folders = dict.fromkeys([*own, *listed, Path(sys.executable).parent])
    return [path for path in folders if path.is_absolute() and os.path.isdir(path) and not _is_source(path, repo)]


def _is_source(folder: Path, repo: str | None) -> bool:
    """Whether a folder on PATH has the repository's own scripts, which may hold the answer."""
    installed = folder.name == ".bin" or any(os.path.exists(folder.parent / mark) for mark in ENVIRONMENT_MARKS)
    return bool(repo) and folder.resolve().is_relative_to(Path(repo or "").resolve()) and not installed


def tool_variables() -> dict[str, str]:
    """The variables that point tools to their files under the real home folder."""
    homes = {name: os.environ.get(name) or str(Path.home() / default) for name, (default, _) in CACHES.items()}
    named = {name: os.environ.get(name, "") for name in NAMED}
    version = {"PYENV_VERSION": os.environ["PYENV_VERSION"]} if "PYENV_VERSION" in os.environ else {}
    return {name: value for name, value in (homes | named).items() if value and os.path.exists(value)} | version


def programs_named(command: str) -> tuple[Path, ...]:
    """The programs that a shell command names by their whole path, such as another environment's Python."""
    words = re.findall(r"""(?:^|(?<=[\s;&|("']))/[^\s;&|)"']+""", command)
    return tuple(Path(word) for word in words if os.path.isfile(word) and os.access(word, os.X_OK))


def around(program: Path) -> Iterator[Path]:
    """What an installed program needs beside itself."""
    for path in {program, program.resolve()}:
        if "node_modules" in path.parts:
            yield Path(*path.parts[: path.parts.index("node_modules") + 1])
        elif path.parent.name == "bin":
            yield from _installed(path.parent)
        else:
            yield path


def _installed(folder: Path) -> Iterator[Path]:
    prefix = folder.parent
    yield folder
    if folder.name == ".bin":
        yield prefix
    elif folder.name == "shims":
        yield from (prefix / part for part in VERSION_MANAGER)
    elif folder.name == "bin":
        beside = {Path.home(): (), Path.home() / ".local": ("lib",)}.get(prefix, (*PARTS, "pyvenv.cfg"))
        yield from (prefix / part for part in beside)
        if os.path.exists(folder / "javac"):
            yield prefix / "conf"
        if os.path.exists(prefix / "pkg/tool"):  # Go
            yield prefix
        settings = (prefix / "pyvenv.cfg").read_text() if os.path.exists(prefix / "pyvenv.cfg") else ""
        if base := re.search(r"^home *= *(.+)", settings, re.M):
            for home in {Path(base[1].strip()), (folder / "python").resolve().parent} - {folder}:
                yield from _installed(home)


@cache
def readable(path: tuple[Path, ...], programs: tuple[Path, ...], private: tuple[Path, ...]) -> list[Path]:
    """The paths to allow, less any that holds one of `private`: the home folder, the repository or the cases."""
    found = [Path(prefix, part) for prefix in ("/", "/usr", "/usr/local") for part in PARTS]
    found += [Path("/etc", name) for name in ETC.split()]
    found += [Path("/var/lib/gems"), *Path("/etc").glob("java*"), *Path("/etc").glob("python3*")]
    homes = {name: value for name, value in tool_variables().items() if name != "PYENV_VERSION"}
    found += [Path(value, CACHES.get(name, ("", ""))[1]) for name, value in homes.items()]
    found += (part for program in programs for part in around(program))
    for folder in (*path, Path(sys.executable).resolve().parent):
        found += _installed(folder)
        links = filter(os.path.islink, (folder / name for name in ("python", "python3", "node", "go", "ruby")))
        found += (part for link in links for part in around(link))
    safe = {p for p in found if os.path.exists(p) and not any(secret.is_relative_to(p.resolve()) for secret in private)}
    return outermost(safe)


def outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
