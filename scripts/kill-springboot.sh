#!/bin/sh
# Stops the service whose command line has NAME/ in it, as in /opt/NAME/app.jar.
# Exits 0 when the service is gone, even if it was absent or had to be killed.
if [ $# -ne 1 ] || [ -z "$1" ]; then
    echo "usage: kill-springboot.sh NAME" >&2
    exit 2
fi
exec gracestop stop --word --timeout 33s --ok absent,forced -- "$1/"
