"""Small published tables to try the package on.

>>> import deviance as dv
>>> dv.datasets.load("trees").shape
(31, 3)
"""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files

import pandas as pd

from deviance.errors import DataError, suggestion


@dataclass(frozen=True)
class _Entry:
    about: str
    credit: str
    levels: dict[str, list[str]] = field(default_factory=dict)
    ranked: tuple[str, ...] = ()  # the columns whose levels go from low to high


_TABLES = {
    "biochemists": _Entry(
        "Articles published by 915 biochemistry doctoral students.",
        "Long, J. S. (1990), Social Forces 68, 1297-1316; from R's pscl package.",
        {"mar": ["Single", "Married"]},
    ),
    "birthwt": _Entry(
        "Birth weights of 189 infants, with their mothers' risk factors.",
        "Hosmer, D. W. and Lemeshow, S. (1989), Applied Logistic Regression, Wiley; from R's MASS package.",
    ),
    "cbpp": _Entry(
        "New cases of contagious bovine pleuropneumonia in 15 Ethiopian herds, over four periods.",
        "Lesnoff, M. and others (2004), Preventive Veterinary Medicine 64, 27-40; from R's lme4 package.",
        {"period": ["1", "2", "3", "4"]},
    ),
    "creditcard": _Entry(
        "Monthly credit card spending of 1,319 applicants, many of whom spent nothing; four of twelve columns.",
        "Greene, W. H. (2003), Econometric Analysis, 5th edition, Table F21.4; from R's AER package.",
    ),
    "endometrial": _Entry(
        "Histology grades of 79 endometrial cancers; one predictor separates them.",
        "Heinze, G. and Schemper, M. (2002), Statistics in Medicine 21, 2409-2419, with data provided by "
        "E. Asseryanis; from R's brglm2 package.",
    ),
    "femurs": _Entry(
        "The lengths of five squirrel femurs, in millimetres.",
        'The BIOL 7410 course text, "Introduction to generalized linear models (GLM)", section 18.3.1.',
    ),
    "gasoline": _Entry(
        "The share of crude oil that became gasoline, in 32 runs.",
        "Prater, N. H. (1956), Petroleum Refiner 35(5), 236-238; from R's betareg package.",
        {"batch": [str(batch) for batch in range(1, 11)]},
    ),
    "gehan": _Entry(
        "Weeks of remission of 42 leukaemia patients, some of them censored.",
        "Gehan, E. A. (1965), Biometrika 52, 203-233; from R's MASS package.",
        {"treat": ["control", "6-MP"]},
    ),
    "insurance": _Entry(
        "Car insurance policy holders and their claims, by district, engine size and driver's age.",
        "Baxter, L. A., Coutts, S. M. and Ross, G. A. F. (1980), Proceedings of the 21st International Congress "
        "of Actuaries, 11-29; from R's MASS package.",
        {
            "District": ["1", "2", "3", "4"],
            "Group": ["<1l", "1-1.5l", "1.5-2l", ">2l"],
            "Age": ["<25", "25-29", "30-35", ">35"],
        },
    ),
    "lirat": _Entry(
        "Dead fetuses (R) in 58 litters (of size N) of rats on a low-iron diet, by treatment.",
        "Moore, D. F. and Tsiatis, A. (1991), Biometrics 47, 383-401; from R's VGAM package.",
        {"grp": ["1", "2", "3", "4"]},
    ),
    "mcycle": _Entry(
        "The acceleration of a head (g) at 133 times (ms) after a simulated motorcycle crash.",
        "Silverman, B. W. (1985), Journal of the Royal Statistical Society B 47, 1-52; from R's MASS package.",
    ),
    "menarche": _Entry(
        "How many Warsaw girls had reached menarche, in 25 age groups.",
        "Milicer, H. and Szczotka, F. (1966), Human Biology 38, 199-203; from R's MASS package.",
    ),
    "plantgrowth": _Entry(
        "Dry weights of 30 plants, under a control and two treatments.",
        "Dobson, A. J. (1983), An Introduction to Statistical Modelling, Chapman and Hall; from R's datasets package.",
    ),
    "salamanders": _Entry(
        "644 counts of stream salamanders at 23 sites, some below mountaintop mines; six of nine columns.",
        "Price, S. J. and others (2016), Journal of Applied Ecology 53, 459-468; from R's glmmTMB package.",
    ),
    "sleepstudy": _Entry(
        "Reaction times of 18 drivers, in milliseconds, over ten days with little sleep.",
        "Belenky, G. and others (2003), Journal of Sleep Research 12, 1-12; from R's lme4 package.",
    ),
    "trees": _Entry(
        "Girth, height and timber volume of 31 black cherry trees.",
        "Ryan, T. A., Joiner, B. L. and Ryan, B. F. (1976), The Minitab Student Handbook; from R's datasets package.",
    ),
    "warpbreaks": _Entry(
        "Breaks in yarn on 54 looms, by wool and tension.",
        "Tippett, L. H. C. (1950), Technological Applications of Statistics, Wiley; from R's datasets package.",
        {"tension": ["L", "M", "H"]},
    ),
    "wine": _Entry(
        "72 ratings of the bitterness of wine, from 1 to 5.",
        "Randall, J. (1989), Biometrical Journal 7, 781-793; from R's ordinal package.",
        {"rating": ["1", "2", "3", "4", "5"]},
        ("rating",),
    ),
    "womenlf": _Entry(
        "Whether 263 married Canadian women worked full time, part time or not at all.",
        "Social Change in Canada Project, York Institute for Social Research; from R's carData package.",
    ),
}


def _entry(name: str) -> _Entry:
    if name.lower() not in _TABLES:
        raise DataError(f"There is no data set {name!r}. {suggestion(name, _TABLES, 'data sets')}")
    return _TABLES[name.lower()]


def names() -> list[str]:
    """Those that `load` and `about` know."""
    return list(_TABLES)


def about(name: str) -> str:
    """What a table holds, and whose it is."""
    return f"{_entry(name).about} Source: {_entry(name).credit}"


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a table, with its categories in their natural order."""
    entry = _entry(name)
    types = {column: pd.CategoricalDtype(levels, column in entry.ranked) for column, levels in entry.levels.items()}
    with files(__name__).joinpath(f"{name.lower()}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, dtype=types)
