"""False positives, power and interval coverage of `analyze`, in simulated people and real scans.

Run ``python -m benchmarks.analysis_null``, or add ``simulated`` or ``real`` for one part.
"""

import sys

from threadpoolctl import threadpool_limits

from benchmarks import null_real, null_simulated
from mmm_lib.data.downloads import require_data

PARTS = {"simulated": null_simulated.run, "real": lambda: null_real.run(require_data("abide", ""))}

if __name__ == "__main__":
    holds = True
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            table = PARTS[part]()
            print(
                f"\n{part}\n{table.to_string(index=False, float_format='{:.3f}'.format, na_rep='')}"
            )
            holds &= bool(table["holds"].all())
    sys.exit(not holds)
