"""The layout of each accuracy table: {row: {column: Cell}}."""

from benchmarks.robgc.cells import (
    ABLATIONS,
    CONDENSER_SETTINGS,
    HOPS,
    NEIGHBOURS,
    NETWORKS,
    ONE_SIDED,
    Cell,
)

CONDENSERS = ("gcond", "gcdm", "gcem")
DENOISERS = ("none", "jaccard", "svd", "knn", "robgc")
PAIRS = (
    ("whole", "none"),
    *((method, denoiser) for method in CONDENSERS for denoiser in DENOISERS),
    ("random", "robgc"),
    ("partition", "posterior"),
)


def layouts(datasets, levels, rates):
    def by_noise(noise, amounts):
        return {
            f"{method} + {denoiser}": {
                f"{name} {level}%": Cell(name, noise, level, method, denoiser)
                for name in datasets
                for level in amounts
            }
            for method, denoiser in PAIRS
        }

    def at_full_noise(rows):
        return {
            ", ".join(filter(None, [f"{method} + {denoiser}", variant])): {
                name: Cell(name, "random", 100, method, denoiser, variant) for name in datasets
            }
            for method, denoiser, variant in rows
        }

    def gcond_robgc(*variants):
        return at_full_noise(("gcond", "robgc", variant) for variant in ("", *variants))

    sizes = ("half size", "", "double size")
    return {
        "2": by_noise("random", levels),
        "3": by_noise("prbcd", rates),
        "4": at_full_noise(("gcond", denoiser, size) for size in sizes for denoiser in DENOISERS),
        "5": at_full_noise((m, "robgc", kind) for m in CONDENSERS for kind in ("", *NETWORKS)),
        "7": at_full_noise([("gcond", "none", "")]) | gcond_robgc(*ABLATIONS),
        "sensitivity": gcond_robgc(*NEIGHBOURS, *HOPS),
        "start": at_full_noise(
            (m, "robgc", start) for m in CONDENSERS[:2] for start in ("", *CONDENSER_SETTINGS)
        ),
        "scaling": at_full_noise(
            (method, denoiser, scaling)
            for method in CONDENSERS
            for denoiser in ("none", "robgc")
            for scaling in ("", "row-sum")
        ),
        "sides": {
            side or "both noisy": {
                f"{name} {level}%": Cell(name, "random", level, "gcond", "none", side * bool(level))
                for name in datasets
                for level in levels
            }
            for side in (*ONE_SIDED, "")
        },
    }
