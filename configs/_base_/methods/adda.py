# ADDA with a KL term, after Giuffrida et al. (2019). As published it ends with `adapt`, whose scores are reported too;
# the last stage gives it the same k labels as the other methods.
_base_ = "label_gap.py"

model = dict(head=dict(type="mmda.SigmoidSumHead"))
adversarial = dict(variance_weight=0, kl_weight=1.0)
