"""python minio.py MINIO COMMAND... runs the command against an empty MinIO. Give it a private network."""

import os
import subprocess
import sys
import tempfile

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
CLIENT = KEYS | {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9000",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "no_proxy": "127.0.0.1",
}
SERVER = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), KEYS.values(), strict=True))

with tempfile.TemporaryDirectory() as folder:
    server = subprocess.Popen(
        [sys.argv[1], "server", "--address", "127.0.0.1:9000", f"{folder}/data"],
        env=SERVER | {"HOME": folder, "PATH": os.defpath, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        next(line for line in server.stdout if b"API:" in line)
        sys.exit(subprocess.run(sys.argv[2:], env=os.environ | CLIENT).returncode)
    finally:
        server.kill()
        server.wait()
