# shellcheck shell=bash
kill_at write,pwrite64 backup/latest.weights.h5
resume_fails kill OSError

# Before that save has changed anything.
kill_at /^open backup/latest.weights.h5 3
resume_differs kill "import os; os.environ['KERAS_BACKEND'] = 'torch'; import keras
print([w.tolist() for w in keras.saving.load_model('model.keras').get_weights()])"
