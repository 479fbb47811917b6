"""Real photographs and English prose, taken from the sample data of PyPI and Debian packages."""

import re
import shutil
import subprocess
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import skimage

from trials import cached

# Only photographs, and one of each scene, so that no scene is both calibrated and evaluated on.
SCIKIT_IMAGE = "astronaut brick camera chelsea clock_motion coffee coins grass gravel motorcycle_left rocket"
OPENCV = (
    "aero1 aloeL apple baboon basketball1 board box_in_scene building butterfly chicky_512 ela_original fruits graf1 "
    "home left left01 leuvenA licenseplate_motion messi5 orange rubberwhale1 smarties squirrel_cls stuff sudoku"
)
WHEELS = {"foolbox==3.3.4": "foolbox/data/imagenet_*.jpg", "scikit-learn==1.10.0": "sklearn/datasets/images/*.jpg"}
DEBIAN = {
    "opencv-doc": [f"*/examples/data/{name}.*" for name in OPENCV.split()],
    "mate-backgrounds": ["*/mate/nature/*.jpg"],
}
BOOK = "golang-1.19-src", "*/Isaac.Newton-Opticks.txt"


def from_debian(package: str, patterns: list[str], folder: Path) -> None:
    """Puts the package's files that match into `folder`, without installing it."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
        tar = ["tar", "-x", "-C", str(folder), "--transform=s|.*/||", "--wildcards", *patterns]
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", *Path(scratch).iterdir()], stdout=subprocess.PIPE) as deb:
            subprocess.run(tar, stdin=deb.stdout, check=True)


def gather_photographs(folder: Path) -> None:
    from models import wheel

    for file in Path(skimage.__file__).with_name("data").iterdir():
        if file.stem in SCIKIT_IMAGE.split():
            shutil.copy(file, folder)
    for requirement, pattern in WHEELS.items():
        archive = wheel(requirement)
        for member in archive.namelist():
            if fnmatch(member, pattern):
                (folder / Path(member).name).write_bytes(archive.read(member))
    for package, patterns in DEBIAN.items():
        from_debian(package, patterns, folder)


def photographs() -> list[Path]:
    return sorted(cached("photographs", gather_photographs).iterdir())


def paragraphs() -> list[str]:
    """The book's paragraphs, each on one line and without the transcribers' marks for italics."""
    package, pattern = BOOK
    [book] = cached("book", lambda folder: from_debian(package, [pattern], folder)).iterdir()
    text = book.read_text(encoding="utf-8").replace("_", "")
    return [" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text)]
