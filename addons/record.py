"""Record a sanitized tape from a mitmproxy of your own.

mitmdump -q -s addons/record.py --mode reverse:http://127.0.0.1:8000 --listen-host 127.0.0.1 --set tape=traffic.tape
"""

from tapedeck.record.addon import make_addon

addons = [make_addon()]
