"""What every kernel stands on.

compile            the compile options; `pipeline` fits Numba's compiler to many small routines
cache              keeps machine code between runs, for each of the `instruction_sets`
threads            one parallel driver that spreads any serial task over the cores
cgroup             a container's limits on cores and memory
simd, prefetch     vectors, and hints to the memory system
ranks              quickselect
"""
