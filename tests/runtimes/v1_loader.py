"""Runs requests through the TF1 SavedModel loader, with Keras and kxnn out of reach."""

import json
import sys

if __name__ == "__main__":
    sys.modules.update(keras=None, kxnn=None, tf_keras=None)
    import tensorflow as tf

    answers = []
    for job in json.load(sys.stdin):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            tf.compat.v1.saved_model.loader.load(session, ["serve"], job["path"])
            outputs = session.run(job["fetches"], job["feeds"])
            answers.append([each.ravel().tolist() for each in outputs])
    json.dump(answers, sys.stdout)
