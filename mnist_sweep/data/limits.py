"""How much data is read. A data set has to fit in memory once for each worker."""

from mnist_sweep.messages import UserError

MAX_DATA_BYTES = 8 * 2**30  # of a data file, of an unpacked archive, and of the decoded pixels
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_IMAGE_PIXELS = 80_000_000


def check_data_size(source: object, byte_count: int, advice: str = "use a subset") -> None:
    if byte_count > MAX_DATA_BYTES:
        raise UserError(
            f"{source}: exceeds the limit of {MAX_DATA_BYTES / 2**30:g} GiB "
            f"for a data set; {advice}"
        )
