"""A private place to apply patches and check out trees, which shows nothing of the history they came from."""

import os
import shutil
import subprocess
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pitbird.tasks_lib.system.scratch import remove, scratch

BYTES_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
LITTER = "__pycache__/ *.pyc *.egg-info/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .DS_Store node_modules /.venv /venv"
FOLDERS = ("objects/info", "objects/pack", "refs/heads", "info")
FILE_MODES = ("100644", "100755")


class GitError(Exception):
    pass


class Entry(NamedTuple):
    mode: str
    sha: str


class Store:
    """A bare git folder that obeys no config of the user's, and none that a model can write."""

    def __init__(self, folder: Path, borrow: Iterable[str] = (), sha256: bool = False) -> None:
        self.folder = folder
        if not all((folder / part).exists() for part in (*FOLDERS, "HEAD")):  # archives leave out empty folders
            _init(folder, sha256)
            (folder / "objects/info/alternates").write_text("".join(f"{objects}\n" for objects in borrow))

    def git(self, *args: str, stdin: bytes = b"", tree: Path | None = None, index: Path | None = None) -> bytes:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(tree or self.folder),
            "GIT_INDEX_FILE": str(index or self.folder / "index"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "LC_ALL": "C",
        }
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "pitbird", f"GIT_{role}_EMAIL": "", f"GIT_{role}_DATE": "1000000000 +0000"}
        done = subprocess.run(
            ["git", *args], input=stdin, env=env, cwd=tree or self.folder, capture_output=True, start_new_session=True
        )
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace").strip())
        return done.stdout

    def sha(self, *args: str, index: Path | None = None) -> str:
        return self.git(*args, index=index).decode().strip()

    def entries(self, tree: str, paths: Iterable[str] = ()) -> dict[str, Entry]:
        listed = (line.split(b"\t", 1) for line in self.git("ls-tree", "-rz", tree, "--", *paths).split(b"\0") if line)
        return {os.fsdecode(path): Entry(*header.decode().split()[::2]) for header, path in listed}

    def blobs(self, shas: Iterable[str]) -> Iterator[bytes]:
        output, at = self.git("cat-file", "--batch", stdin="".join(f"{sha}\n" for sha in shas).encode()), 0
        while at < len(output):
            start = output.index(b"\n", at) + 1
            header = output[at:start].split()
            if header[-1] == b"missing":
                raise GitError(f"the repository lacks the object {header[0].decode()}")
            at = start + int(header[2]) + 1
            yield output[start : at - 1]

    def add_folder(self, source: Path) -> str:
        """The tree of a folder's files."""
        with suppress(GitError):
            if self.has(tree := self._add(source)):
                return tree
        self._drop_damaged_objects()
        return self._add(source)

    def _add(self, source: Path) -> str:
        with scratch() as folder:
            index = folder / "index"
            self.git("add", "--all", tree=source, index=index)
            return self.sha("write-tree", index=index)

    def has(self, tree: str) -> bool:
        """Whether the tree can be read, with each file in it."""
        try:
            list(self.blobs(entry.sha for entry in self.entries(tree).values() if entry.mode != "160000"))
        except (GitError, ValueError):
            return False
        return True

    def _drop_damaged_objects(self) -> None:
        """Delete objects that are cut short, since git never writes one again that is there already."""
        for path in self.folder.glob("objects/??/*"):
            try:
                zlib.decompress(path.read_bytes())
            except zlib.error:
                path.unlink()

    def apply(self, start: str, patch: bytes, *flags: str) -> str:
        """The tree after a patch. Only the index changes, so no path in it can reach a real file."""
        return self._edited(start, ("apply", "--cached", "--whitespace=nowarn", *flags), patch)

    def replace(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """The tree with these paths set or, for None, removed."""
        if not entries:
            return tree
        gone = Entry("0", "0" * len(tree))
        lines = os.fsencode("".join(f"{' '.join(entry or gone)}\t{path}\0" for path, entry in entries.items()))
        return self._edited(tree, ("update-index", "-z", "--add", "--replace", "--index-info"), lines)

    def with_text(self, tree: str, path: str, text: str) -> str:
        """The tree with another text in one of its files."""
        entry = self.entries(tree, [path])[path]
        return self.replace(tree, {path: entry._replace(sha=self.add_blob(text.encode()))})

    def _edited(self, tree: str, command: tuple[str, ...], stdin: bytes) -> str:
        index = self.folder / f"index-{uuid.uuid4().hex}"
        try:
            self.git("read-tree", tree, index=index)
            self.git(*command, stdin=stdin, index=index)
            return self.sha("write-tree", index=index)
        finally:
            index.unlink(missing_ok=True)

    def add_blob(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def changes(self, old: str, new: str) -> dict[str, tuple[Entry | None, Entry | None]]:
        """Every path that differs, taken from the trees: a patch's headers miss deletions, renames and quoted names."""
        fields = self.git("diff-tree", "-r", "-z", "--no-renames", old, new).split(b"\0")
        found = {}
        for header, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_sha, new_sha, status = header.decode().lstrip(":").split()
            before = None if status == "A" else Entry(old_mode, old_sha)
            found[os.fsdecode(path)] = (before, None if status == "D" else Entry(new_mode, new_sha))
        return found

    def diff(self, old: str, new: str, *flags: str) -> bytes:
        return self.git("diff-tree", "-r", "-p", "--no-renames", *flags, old, new)

    def pack(self, *trees: str) -> bytes:
        wanted = "".join(f"{tree}\n" for tree in trees).encode()
        return self.git("pack-objects", "--revs", "--stdout", "-q", stdin=wanted)


def python_path(tree: Path) -> str:
    """Puts a workspace's own code ahead of any install of the original checkout."""
    return f"{tree / 'src'}{os.pathsep}{tree}"


class Workspace(Store):
    """A store with folders (`tree`, `home`, `tmp`) for untrusted code, which never gets the git folder."""

    def __init__(self, root: Path, borrow: Iterable[str], sha256: bool) -> None:
        super().__init__(root / "git", borrow, sha256)
        self.root, self.sha256 = root, sha256
        self.tree, self.home, self.tmp = root / "work", root / "home", root / "tmp"
        self.lent: list[Path] = []  # folders outside it that it has links into, and may read
        self.overlaid: list[Path] = []  # those of them that it may seem to write, where the sandbox can do that
        for folder in (self.tree, self.home, self.tmp):
            folder.mkdir()

    def check_out(self, tree: str) -> None:
        """Write the files, as a repository of their own with one commit."""
        inner = self.tree / ".git"
        _init(inner, self.sha256)
        commit = self.sha("commit-tree", "-m", "start", f"{tree}^{{tree}}")
        (inner / "refs/heads/main").write_text(commit + "\n")
        packing = ("pack-objects", "--revs", "-q", "--window=0", "--compression=0", str(inner / "objects/pack/pack"))
        with ThreadPoolExecutor(1) as beside:
            packed = beside.submit(self.git, *packing, stdin=commit.encode() + b"\n")
            self.move_to(tree)
            packed.result()
        shutil.copy2(self.folder / "index", inner / "index")

    def move_to(self, tree: str) -> None:
        self.git("read-tree", "--reset", "-u", tree, tree=self.tree)

    def snapshot(self) -> str:
        """The tree of what is on disk now."""
        for folder, folders, files in os.walk(self.tree):
            if ".git" in (*folders, *files) and Path(folder) != self.tree:  # git would run there, on its config
                remove(Path(folder) / ".git")
            folders[:] = [name for name in folders if name != ".git"]
        self.git("add", "--all", tree=self.tree)
        return self.sha("write-tree")


def _init(folder: Path, sha256: bool) -> None:
    for part in FOLDERS:
        (folder / part).mkdir(parents=True, exist_ok=True)
    form = "1\n[extensions]\nobjectFormat = sha256" if sha256 else "0"
    (folder / "config").write_text(f"[core]\nquotePath = false\nrepositoryFormatVersion = {form}\n")
    (folder / "info/attributes").write_text(BYTES_AS_THEY_ARE)
    (folder / "info/exclude").write_text(LITTER.replace(" ", "\n"))
    (folder / "HEAD").write_text("ref: refs/heads/main\n")


@contextmanager
def workspace(start: str = "", *borrow: str) -> Iterator[Workspace]:
    """Make one that reads the object folders in `borrow`. `start` is an object in one, and shows the hash in use."""
    with scratch() as root:
        yield Workspace(root, borrow, sha256=len(start) == 64)
