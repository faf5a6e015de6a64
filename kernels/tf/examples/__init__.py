"""Reading serialized `tf.train.Example` records, for the ops of the two parsing families.

wire       one record at a time. It accepts and refuses just what TensorFlow's own parser does.
batches    a large batch at once in NumPy, if its records are laid out as protobuf writes them
features   from either reader's columns to the sparse, dense and ragged results of an op
"""
