"""Models that leave fastclf, as SQL or ONNX, and models that come from scikit-learn.

    fitted model -> description.py -> a graph of nodes.py -> sql.py or onnx_graph.py

The description holds all the model's logic. A writer only spells each operation, and reads columns.
"""
