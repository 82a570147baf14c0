"""Puts what CMake builds into the wheel. The rest is in pyproject.toml."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildWithCMake(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, "rptq")
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        # An editable install has links into the build folder instead.
        if self.editable_mode:
            return
        subprocess.run(["cmake", "--preset", "default"], check=True)
        subprocess.run(["cmake", "--build", "build"], check=True)
        with tempfile.TemporaryDirectory() as prefix:
            install = ["--component", "wheel", "--prefix", prefix]
            subprocess.run(["cmake", "--install", "build", *install], check=True)
            # A wheel has no links, so each library takes the name that it is loaded by.
            for link in [file for file in Path(prefix, "lib").iterdir() if file.is_symlink()]:
                link.resolve().replace(link)
            shutil.copytree(prefix, package, dirs_exist_ok=True)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """The libraries are called through ctypes."""
        return "py3", "none", sysconfig.get_platform().replace("-", "_")


setup(
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithCMake, "bdist_wheel": WheelForAnyPython},
    options={"build": {"build_base": "build/python"}},
)
