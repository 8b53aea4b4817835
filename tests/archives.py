"""Folders packed without the path that they were written at."""

import tarfile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

PLACEHOLDER = "<root>"


def pack(folder, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    _relocate(folder, str(folder), PLACEHOLDER)
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder, ".", filter=anonymous)


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder)
    _relocate(folder, PLACEHOLDER, str(folder))
    return folder


def _relocate(folder, old, new):
    def replaced(rows):
        columns = [pc.replace_substring(c, old, new) if c.type == pa.string() else c for c in rows.columns]
        return type(rows).from_arrays(columns, schema=rows.schema)

    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if path.suffix in (".json", ".yaml") and old in (text := path.read_text("utf-8")):
            path.write_text(text.replace(old, new), "utf-8")
        elif path.suffix == ".parquet" and not (moved := replaced(table := pq.read_table(path))).equals(
            table
        ):
            pq.write_table(moved, path)
        elif path.suffix == ".arrow":
            file = pa.ipc.open_file(path.read_bytes())
            with pa.ipc.new_file(str(path), file.schema) as writer:
                for number in range(file.num_record_batches):
                    writer.write_batch(replaced(file.get_batch(number)))
