"""What stands behind `fastclf.dask`: collections as partitions, and neighbours searched shard by shard.

Everything is a task in Dask's graph, and nothing is scattered, so a lost worker's part is made again.
"""
