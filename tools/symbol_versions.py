"""Gives a library's symbol versions other names, in it and in its users, which patchelf cannot."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# Offsets within the 64-bit structures of the ELF specification.
VD_HASH, VD_AUX, VD_NEXT, VN_AUX, VN_NEXT, VNA_NAME, VNA_NEXT, ST_INFO = 8, 12, 16, 8, 12, 8, 12, 4
STB_GLOBAL, STB_GNU_UNIQUE = 1, 10


def word(data: bytearray, offset: int) -> int:
    return int(struct.unpack_from("<I", data, offset)[0])


def chain(data: bytearray, start: int, link: int) -> Iterator[int]:
    yield start
    while step := word(data, start + link):
        start += step
        yield start


def versions(elf: ELFFile, data: bytearray) -> Iterator[tuple[int, int]]:
    """Where the hash and the name lie of each version that the file defines or needs."""
    names = elf.get_section_by_name(".dynstr")["sh_offset"]
    for section in elf.iter_sections("SHT_GNU_verdef"):
        for entry in chain(data, section["sh_offset"], VD_NEXT):
            yield entry + VD_HASH, names + word(data, entry + word(data, entry + VD_AUX))
    for section in elf.iter_sections("SHT_GNU_verneed"):
        for library in chain(data, section["sh_offset"], VN_NEXT):
            for entry in chain(data, library + word(data, library + VN_AUX), VNA_NEXT):
                yield entry, names + word(data, entry + VNA_NAME)


def rename_versions(path: Path, prefixes: Mapping[bytes, bytes]) -> None:
    """Each prefix becomes another of its length, so nothing in the file moves."""
    data = bytearray(path.read_bytes())
    with path.open("rb") as file:
        elf = ELFFile(file)
        for hash_at, name_at in versions(elf, data):
            name = bytes(data[name_at : data.index(0, name_at)])
            for old, new in prefixes.items():
                if name.startswith(old):
                    name = new + name.removeprefix(old)
            data[name_at : name_at + len(name)] = name
            struct.pack_into("<I", data, hash_at, ELFHashTable.elf_hash(name))
        # The loader binds a unique symbol once in a process, whatever its version.
        symbols = elf.get_section_by_name(".dynsym")
        first = symbols["sh_offset"] + ST_INFO
        for info in range(first, first + symbols["sh_size"], symbols["sh_entsize"]):
            if data[info] >> 4 == STB_GNU_UNIQUE:
                data[info] = STB_GLOBAL << 4 | data[info] & 0xF
    path.write_bytes(data)
