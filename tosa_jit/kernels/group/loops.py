"""The loop nest of groups."""

from tosa_jit.kernels.blocks import COUNTERS, FRAME_BYTES, SOURCE, STAGED
from tosa_jit.kernels.codegen.intrinsics import call, clock, record, words
from tosa_jit.kernels.group import Band, Fixup, GroupArgs, Stage, Table

_BATCH, _TABLE = STAGED, SOURCE  # the words of the frame that say what the thread has prepared


def group(args: int, chunk: int, frame: int) -> int:
    """Take one band through every stage."""
    job, prepared = record(GroupArgs, args, 0), words(frame)
    batch, band = chunk // job.band_count, record(Band, job.bands, chunk % job.band_count)
    table = record(Table, job.tables, band.table)
    has_table = prepared[_BATCH] >= 0 and prepared[_TABLE] == band.table
    has_batch = has_table and prepared[_BATCH] == batch
    prepared[_BATCH], prepared[_TABLE] = batch, band.table

    template, own = words(table.template), words(frame + FRAME_BYTES)
    for index in range(0 if has_table else table.words):
        own[index] = template[index]
    for index in range(table.moving_fixups if has_table else table.all_fixups):
        fixup = record(Fixup, table.fixups, index)
        distance = batch * fixup.batch_bytes + band.row * fixup.row_bytes
        own[fixup.place] = template[fixup.place] + (fixup.address if fixup.address else frame) + distance

    stage_frame, counters = frame + table.stage_frame, prepared[COUNTERS]
    for index in range(table.batch_stages if has_batch else 0, table.all_stages):
        stage, began = record(Stage, frame + FRAME_BYTES, index), clock() if counters else 0
        words(stage_frame)[STAGED] = -1
        for block in range(stage.chunks):
            call(stage.nest, stage.args, block, stage_frame)
        if counters:
            words(counters)[stage.counter] += clock() - began
    return 0
