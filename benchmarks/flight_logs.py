"""Writers of small flight logs and bags, from the formats' own descriptions. The tests use these too."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spheroid.core.records.arrays import Floats

_MICROSECONDS = 100_000
"""Between samples."""
_DATAFLASH_TYPES = {
    "FMT": (128, "BBnNZ", "Type,Length,Name,Format,Columns"),
    "PARM": (64, "QNf", "TimeUS,Name,Value"),
    "MAG": (65, "QBhhhhhhhhhBI", "TimeUS,I,MagX,MagY,MagZ,OfsX,OfsY,OfsZ,MOX,MOY,MOZ,Health,S"),
    "ATT": (66, "Qffffffff", "TimeUS,A,B,C,D,E,F,G,H"),
}


def ulog(sensors: Mapping[int, Floats], parameters: Mapping[str, float], filler: int = 0) -> bytes:
    """Return a ULog of samples in gauss, by device id, with `filler` other messages after each."""

    def message(kind: bytes, content: bytes) -> bytes:
        return struct.pack("<H", len(content)) + kind + content

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8), message(b"B", bytes(40))]
    parts.append(message(b"F", b"sensor_mag:uint64_t timestamp;uint32_t device_id;float x;float y;float z;"))
    parts.append(message(b"F", b"other:uint64_t timestamp;float[12] values;"))
    for name, value in parameters.items():
        key = f"{'int32_t' if isinstance(value, int) else 'float'} {name}".encode()
        parts.append(message(b"P", bytes([len(key)]) + key + struct.pack(f"<{key[:1].decode()}", value)))
    parts += [message(b"A", struct.pack("<BH", i, i) + b"sensor_mag") for i in range(len(sensors))]
    parts.append(message(b"A", struct.pack("<BH", 0, 9) + b"other"))
    for row, samples in enumerate(zip(*sensors.values(), strict=True), 1):
        for instance, (device, sample) in enumerate(zip(sensors, samples, strict=True)):
            parts.append(message(b"D", struct.pack("<HQI3f", instance, row * _MICROSECONDS, device, *sample)))
        parts.append(filler * message(b"D", struct.pack("<HQ12f", 9, row * _MICROSECONDS, *range(12))))
    return b"".join(parts)


def corrected(raw: Floats, parameters: Mapping[str, float], suffix: str) -> Floats:
    """Return what ArduPilot makes of `raw` samples, with the compass parameters that end in `suffix`."""
    offset, (a, b, c), (d, e, f) = (
        [parameters.get(f"COMPASS_{name}{suffix}_{axis}", float(name == "DIA")) for axis in "XYZ"]
        for name in ("OFS", "DIA", "ODI")
    )
    scale = parameters.get(f"COMPASS_SCALE{suffix}") or 1
    return (raw + offset) * scale @ np.array([[a, d, e], [d, b, f], [e, f, c]])


def dataflash_messages(
    sensors: Mapping[str, Floats], parameters: Mapping[str, float], motor: Floats | None = None
) -> list[tuple[Any, ...]]:
    """Return the messages of an ArduPilot log. `sensors` has raw samples in mG, by parameter suffix."""
    messages: list[tuple[Any, ...]] = [("PARM", 0, name, value) for name, value in parameters.items()]
    count = len(next(iter(sensors.values())))
    added = np.zeros((count, 3), int) if motor is None else motor.round().astype(int)
    fields = [
        (corrected(raw, parameters, s).round().astype(int) + added).tolist() for s, raw in sensors.items()
    ]
    offsets = [[int(parameters.get(f"COMPASS_OFS{s}_{axis}", 0)) for axis in "XYZ"] for s in sensors]
    for row, compensation in enumerate(added.tolist()):
        for instance, (field, offset) in enumerate(zip(fields, offsets, strict=True)):
            messages.append(("MAG", row * _MICROSECONDS, instance, *field[row], *offset, *compensation, 1, 0))
    return messages


def dataflash(messages: Sequence[tuple[Any, ...]], *, as_text: bool = False, filler: int = 0) -> bytes:
    """Return the `messages` as a .bin or a .log file, with `filler` other messages after each."""
    sizes = str.maketrans({"n": "4s", "N": "16s", "Z": "64s"})
    layouts = {name: struct.Struct("<" + each[1].translate(sizes)) for name, each in _DATAFLASH_TYPES.items()}

    def encode(name: str, *values: Any) -> bytes:
        if as_text:
            return ", ".join(map(str, (name, *values))).encode() + b"\r\n"
        content = layouts[name].pack(*(each.encode() if isinstance(each, str) else each for each in values))
        return bytes([0xA3, 0x95, _DATAFLASH_TYPES[name][0]]) + content

    formats = [
        encode("FMT", code, layouts[name].size + 3, name, *rest)
        for name, (code, *rest) in _DATAFLASH_TYPES.items()
    ]
    other = filler * encode("ATT", 1, *[0.125] * 8)
    return b"".join(formats) + b"".join(encode(*message) + other for message in messages)


def telemetry(sensors: Mapping[str, Floats], parameters: Mapping[str, float], filler: int = 0) -> bytes:
    """Return a .tlog of up to two compasses, given as for `dataflash_messages`, in MAVLink 1 and 2."""
    from pymavlink.dialects.v20 import common

    link = common.MAVLink(None, srcSystem=1, srcComponent=1)

    def packet(message: Any, row: int) -> bytes:
        time = struct.pack(">Q", 1_700_000_000_000_000 + row * _MICROSECONDS)
        return time + bytes(message.pack(link, force_mavlink1=row % 7 == 1))

    parts = [
        packet(link.param_value_encode(name.encode(), value, 9, 1, 0), 0)
        for name, value in parameters.items()
    ]
    other = filler * packet(link.attitude_encode(1, *[0.125] * 6), 0)
    fields = [
        corrected(raw, parameters, suffix).round().astype(int).tolist() for suffix, raw in sensors.items()
    ]
    for row, samples in enumerate(zip(*fields, strict=True)):
        for encode, sample in zip((link.raw_imu_encode, link.scaled_imu2_encode), samples, strict=False):
            parts.append(packet(encode(row, 0, 0, -1000, 0, 0, 0, *sample), row))
        parts.append(other)
    return b"".join(parts)


def write_bag(path: Path, topics: Mapping[str, Floats], storage: str, filler: int = 0) -> None:
    """Write samples in tesla to a ROS bag, with `filler` bytes of another topic after each.

    `storage` is "bag" or "bz2" for ROS 1, and "SQLITE3" or "MCAP" for ROS 2, whose bag is a folder.
    """
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    is_first = storage in ("bag", "bz2")
    store = get_typestore(Stores.ROS1_NOETIC if is_first else Stores.LATEST)
    types: Any = store.types
    serialise = store.serialize_ros1 if is_first else store.serialize_cdr
    writer: Any = (
        rosbag1.Writer(path)
        if is_first
        else rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    )
    if storage == "bz2":
        writer.set_compression(rosbag1.Writer.CompressionFormat.BZ2)
    field, text = "sensor_msgs/msg/MagneticField", "std_msgs/msg/String"
    header = types["std_msgs/msg/Header"](*[0] * is_first, types["builtin_interfaces/msg/Time"](0, 0), "imu")
    other = serialise(types[text]("x" * filler), text)
    with writer:
        connections = [writer.add_connection(topic, field, typestore=store) for topic in topics]
        chatter = writer.add_connection("/chatter", text, typestore=store)
        for row, samples in enumerate(zip(*topics.values(), strict=True), 1):
            for connection, sample in zip(connections, samples, strict=True):
                message = types[field](header, types["geometry_msgs/msg/Vector3"](*sample), np.zeros(9))
                writer.write(connection, row * _MICROSECONDS * 1000, serialise(message, field))
            writer.write(chatter, row * _MICROSECONDS * 1000, other)
