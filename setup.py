"""Packaging for R3. Exact, tested versions are in constraints.txt."""

import pathlib
import re

import setuptools

setuptools.setup(
    name="r3-keras",
    version=re.findall(r'__version__ = "(.*)"', pathlib.Path("r3_keras/__init__.py").read_text())[
        0
    ],
    description="Stars and lists from reviews: trains on text, serves from IDs alone.",
    long_description=pathlib.Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=setuptools.find_packages(
        include=["r3_keras*", "baselines*", "experiments*", "data_prep*"]
    ),
    package_data={
        "r3_keras": ["py.typed"],
        "r3_keras.web": ["page.*"],
        "baselines.published": ["*.c", "*.py2"],
    },
    install_requires=[
        "absl-py>=2.1",
        "backports.zstd>=1.0",
        "chardet>=7.8",
        "duckdb>=2.0.1",
        "fastapi>=0.170",
        "filelock>=4.7",
        "gensim>=4.4",
        "implicit>=0.7.3",
        "importlib_resources",  # tensorflow-datasets needs it and does not declare it.
        "isal>=1.7",
        "keras>=3.15",
        "matplotlib>=3.9",
        "numpy>=2.2",
        "pandas>=2.2",
        "prometheus-client>=0.27",
        "py7zr>=1.1",
        "pyarrow>=26",
        "python-calamine>=0.4",
        "python-dateutil>=2.9",
        "scipy>=1.14",
        "smart_open>=10.1",
        "sparse_dot_topn>=1.2",
        "tabulate>=0.9",
        "tensorflow>=2.22.1",
        "tensorflow-datasets>=4.9.9",
        "threadpoolctl>=3.5",
        "tqdm>=4.66",
        "uvicorn[standard]>=0.58",
        "xopen>=2.1",
        "xxhash>=3.5",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22.1"],
        "peers": ["myfm", "scikit-surprise", "setuptools<80"],
        "dev": [
            "httpx",
            "import-linter",
            "mypy",
            "openpyxl",
            "pytest",
            "pytest-xdist",
            "ruff",
            "tensorboard",
        ],
    },
    entry_points={
        "console_scripts": ["r3=r3_keras.cli.main:main", "r3-paper=experiments.cli:main"]
    },
)
