"""`--for MODEL`: finds the kernels that models need, and compares the result with the stock one."""

from pathlib import Path

FILES = Path(__file__).with_name("files")
