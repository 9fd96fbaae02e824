# CCTF with its consistent scores in FCOS's head.
_base_ = "cctf.py"

model = dict(detector=dict(_delete_=True, _use_="detector", bbox_head=dict(type="mmda.ConsistentFCOSHead")))
