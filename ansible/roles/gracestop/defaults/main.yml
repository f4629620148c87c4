---
# Required: the static binary on the control machine.
# gracestop_binary: files/gracestop

# Required: the selectors and options of `gracestop stop`, one list item for each argument.
# gracestop_args: [--word, shop.jar, -t, 45s]

# With a command, the role runs `gracestop restart`. gracestop_args then needs --log too.
# gracestop_start: [java, -jar, /opt/shop/shop.jar]

# With the name of a systemd unit, or of another manager's service, the role restarts that through its
# manager. gracestop_args then needs no selector, and may be left out.
# gracestop_service: shop

# The directory in which gracestop runs, and so the one in which the new release starts.
# gracestop_chdir: /opt/shop

# Where it is installed on each host.
gracestop_path: /usr/local/bin/gracestop

# The outcomes besides `stopped` and `ready` that do not fail the host.
gracestop_ok: [absent, forced]
