"""The risk of a sample, beside sdcMicro."""

import polars as pl
import tables
import tirai


def test_suda_on_arx_adult(race, peer, tmp_path):
    """sdcMicro is given codes, and only scores them. We start from the text, and give risks too."""
    frame, _ = tables.arx_adult()
    frame.select(pl.all().rank("dense")).write_csv(tmp_path / "codes.csv")
    seconds, scores = peer("sdcmicro", "run_suda.R", tmp_path / "codes.csv")

    def ours():
        return tirai.risk(frame, frame.columns, population=100 * frame.height).by_row

    assert ours()["suda"].to_list() == scores
    race(ours, {"sdcMicro": seconds}, faster=3)
