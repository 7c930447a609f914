"""TensorFlow's checkpoints and SavedModels."""

import tensorflow as tf
from samples import write_all

DTYPES = ["bool", "uint8", "int16", "int64", "uint32", "float16", "bfloat16", "float64", "complex64"]


def module(pick):
    values = tf.Module()
    for name in DTYPES:
        setattr(values, name, tf.Variable(tf.cast(pick.array(name, 3, 4), name)))
    values.large = tf.Variable(pick.array("large", 300, 70))
    values.words = tf.Variable(["a", pick("words", "b", "c")])
    return values


def managed_checkpoint(folder, pick):
    tf.train.CheckpointManager(tf.train.Checkpoint(model=module(pick)), str(folder), 2).save()


def sliced_checkpoint(folder, pick, relaid=False):
    policy = tf.train.experimental.MaxShardSizePolicy(30_000) if relaid else None
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(model=module(pick)).write(str(folder / "a"), options)


def saved_model(folder, pick):
    tf.saved_model.save(module(pick), str(folder))


# A graph's functions are numbered through the whole process, so both runs make theirs first.
write_all(saved_model, managed_checkpoint, sliced_checkpoint)
