"""The PCF-GAN paper's data: three simulators, three downloads, and the shipped stock sample."""

from lab.datasets.cache import cache_folder
from lab.datasets.catalogue import NAMES, is_cached, load_table, paper_windows
from lab.datasets.simulators import fractional_brownian, ornstein_uhlenbeck, rough_volatility
from lab.datasets.stocks import stock_sample_path

__all__ = [
    "NAMES",
    "cache_folder",
    "fractional_brownian",
    "is_cached",
    "load_table",
    "ornstein_uhlenbeck",
    "paper_windows",
    "rough_volatility",
    "stock_sample_path",
]
