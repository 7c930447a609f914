"""Sends the supervisor a message of core/protocol.h, and waits for its answer."""

from __future__ import annotations

import os
import socket
import struct

from .plan import Plan

MESSAGE, ANSWER = struct.Struct("=IIqQ"), struct.Struct("=Qq")
VERSION = 1
WATCHED_STEP, WATCHED_RANK_STEP, SOURCE_LINE, CANNOT_RAISE = 7, 8, 9, 11


def connect() -> socket.socket:
    path = os.environ["DERAIL_SOCKET"]
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(None)
    folder = os.open(os.path.dirname(path), os.O_PATH)  # The path may be too long for an address.
    try:
        connection.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    finally:
        os.close(folder)
    return connection


def ask(connection: socket.socket, plan: Plan, topic: int, number: int, text: str = "") -> int:
    words = os.fsencode(f"{plan.attempt} {plan.task} {text}".rstrip())
    connection.send(MESSAGE.pack(VERSION, topic, number, 1) + words)
    answer = connection.recv(ANSWER.size)
    return int(ANSWER.unpack(answer)[1]) if answer else 0
