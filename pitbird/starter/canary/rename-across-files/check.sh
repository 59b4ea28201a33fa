#!/bin/sh
python3 - <<'END'
import orders, receipt
assert orders.order_total([(2, 3)]) == 6 and not hasattr(orders, "calc")
assert receipt.receipt([(2, 3)]) == "Total: 6"
END
