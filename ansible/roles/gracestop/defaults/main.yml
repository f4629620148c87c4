---
# Required: the static binary on the control machine.
# gracestop_binary: files/gracestop

# Required: the selectors and options of `gracestop stop`, one list item for each argument.
# gracestop_args: [--word, shop.jar, -t, 45s]

# Where it is installed on each host.
gracestop_path: /usr/local/bin/gracestop

# The outcomes besides `stopped` that do not fail the host.
gracestop_ok: [absent, forced]
