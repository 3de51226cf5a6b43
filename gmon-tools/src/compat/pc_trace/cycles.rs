//! The three meanings of a `Cycles` column, and how the rows distinguish them.

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CycleMode {
    /// The time at which the row starts.
    Cumulative,
    /// The cycles from this row to the next.
    PerRow,
    /// The cycles from the previous row to this one.
    SincePrevious,
}

/// One row's `Cycles`, and whether its status marks a stall.
#[derive(Clone, Copy)]
pub struct RowCycles {
    pub cycles: u64,
    pub is_marked: bool,
}

/// Statistics of the column so far.
#[derive(Default)]
pub struct CycleStatistics {
    first: Option<u64>,
    last: Option<RowCycles>,
    zeros: u64,
    increases: u64,
    repeats: u64,
    pub decreases: u64,
    first_decrease_line: u64,
    /// Sums of the column on rows marked as stalls, and on the rows after those.
    on_stalls: u128,
    after_stalls: u128,
}

impl CycleStatistics {
    pub fn add(&mut self, row_cycles: RowCycles, line: impl FnOnce() -> u64) {
        self.first.get_or_insert(row_cycles.cycles);
        self.zeros += u64::from(row_cycles.cycles == 0);
        let Some(last) = self.last.replace(row_cycles) else { return };
        if row_cycles.cycles < last.cycles && self.decreases == 0 {
            self.first_decrease_line = line();
        }
        self.increases += u64::from(row_cycles.cycles > last.cycles);
        self.repeats += u64::from(row_cycles.cycles == last.cycles);
        self.decreases += u64::from(row_cycles.cycles < last.cycles);
        if last.is_marked {
            self.on_stalls += u128::from(last.cycles);
            self.after_stalls += u128::from(row_cycles.cycles);
        }
    }

    pub fn mark_last(&mut self) {
        self.last.iter_mut().for_each(|last| last.is_marked = true);
    }

    pub fn ends_in_stall(&self) -> bool {
        self.last.is_some_and(|last| last.is_marked)
    }

    /// Returns the mode that the rows indicate, and a message that reports it.
    pub fn infer_mode(&self) -> Result<(CycleMode, &'static str)> {
        let Self { increases, repeats, decreases, .. } = *self;
        let decreases_are_rare =
            decreases * 16 < increases || (decreases == 1 && increases >= 3 && repeats == 0);
        if decreases > 0 && decreases_are_rare {
            bail!(
                "line {}: Cycles decreases here, though elsewhere it increases; give `--cycles cumulative` \
                 if the counter wrapped or restarted, or else `--cycles per-row`",
                self.first_decrease_line
            );
        }
        if decreases == 0 && (1..8).contains(&increases) && increases < repeats {
            bail!(
                "Cycles could be a running total or each row's own; \
                 give `--cycles cumulative` or `--cycles per-row`"
            );
        }
        Ok(if decreases == 0 && increases > 0 {
            let note =
                "Cycles never decreases, so it is read as cumulative; `--cycles per-row` overrides";
            (CycleMode::Cumulative, note)
        } else if self.is_delayed() {
            let note = "Cycles is read as the time since the previous row; \
                `--cycles per-row` reads it as the time until the next";
            (CycleMode::SincePrevious, note)
        } else {
            let note = "Cycles is read per row, as the time until the next; \
                `--cycles since-previous` or `--cycles cumulative` overrides";
            (CycleMode::PerRow, note)
        })
    }

    /// Whether the long gaps show one row after their stalls, or only the first row has none.
    fn is_delayed(&self) -> bool {
        match self.after_stalls.cmp(&self.on_stalls) {
            std::cmp::Ordering::Equal => self.first == Some(0) && self.zeros == 1,
            order => order.is_gt(),
        }
    }
}
