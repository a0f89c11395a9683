"""The compiled side of `fastclf.backend`: serial entries to the estimators' kernels.

Unlike all other kernels these check their arguments, since a user's compiled code calls them directly.
A plain function here is the body that compiled callers get for the public function of the same name. It
converts its arguments (`arguments`) and leaves the work to a kernel, which comes from the disk cache.
"""
