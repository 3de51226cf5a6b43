//! How events were counted, and the counts that belong to no function.

/// How one event was counted, and whether its counts are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterStatus {
    /// The sampling period in events, or 0 in counting mode.
    pub period: u64,
    pub multiplex_times: MultiplexTimes,
    /// The event was multiplexed, and its counts have been scaled.
    pub is_scaled: bool,
    /// Some types of core did not count it.
    pub is_partial: bool,
    /// The event could not be sampled, so its total is attributed to the `[kernel]` frame.
    pub is_total_only: bool,
    pub missed_threads: u64,
    /// How many times the program closed the event's descriptor.
    pub close_count: u64,
}

/// perf's `time_enabled` and `time_running`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MultiplexTimes {
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl MultiplexTimes {
    pub fn get_running_fraction(self) -> f64 {
        (self.running_ns as f64 / self.enabled_ns.max(1) as f64).min(1.0)
    }

    /// The two times are not read atomically, so a difference under 0.1% is ignored.
    pub fn is_multiplexed(self) -> bool {
        self.running_ns > 0 && self.get_running_fraction() < 0.999
    }

    /// Extrapolates `count` to the enabled time. Returns `None` if the event never ran.
    pub fn scale_count(self, count: u64) -> Option<u64> {
        let scaled = || (count as f64 / self.get_running_fraction()).round() as u64;
        (self.running_ns > 0).then(|| if self.is_multiplexed() { scaled() } else { count })
    }
}

impl CounterStatus {
    pub fn add(&mut self, other: Self) {
        self.period = self.period.max(other.period);
        self.multiplex_times.enabled_ns =
            self.multiplex_times.enabled_ns.saturating_add(other.multiplex_times.enabled_ns);
        self.multiplex_times.running_ns =
            self.multiplex_times.running_ns.saturating_add(other.multiplex_times.running_ns);
        self.is_scaled |= other.is_scaled;
        self.is_partial |= other.is_partial;
        self.is_total_only |= other.is_total_only;
        self.missed_threads = self.missed_threads.saturating_add(other.missed_threads);
        self.close_count = self.close_count.saturating_add(other.close_count);
    }

    pub fn is_estimate(&self) -> bool {
        self.is_scaled || self.period > 0
    }
}

/// What a system-wide PMU counted, for all processes at once. Two of these can cover the same
/// time, so they are never added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SystemCount {
    pub name: String,
    /// The run, or one recording session of one process.
    pub scope: String,
    /// With `name` and `scope`, this identifies the count.
    pub started_unix_ns: u64,
    /// How many CPUs' counters are summed.
    pub cpus: u64,
    pub readings: Vec<SystemReading>,
}

/// Cumulative values since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemReading {
    pub elapsed_ns: u64,
    pub count: u64,
    pub multiplex_times: MultiplexTimes,
}

impl SystemReading {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            elapsed_ns: self.elapsed_ns.saturating_sub(earlier.elapsed_ns),
            count: self.count.saturating_sub(earlier.count),
            multiplex_times: MultiplexTimes {
                enabled_ns: self
                    .multiplex_times
                    .enabled_ns
                    .saturating_sub(earlier.multiplex_times.enabled_ns),
                running_ns: self
                    .multiplex_times
                    .running_ns
                    .saturating_sub(earlier.multiplex_times.running_ns),
            },
        }
    }
}

impl SystemCount {
    pub fn get_last_reading(&self) -> SystemReading {
        self.readings.last().copied().unwrap_or_default()
    }

    /// Keeps only the increase since the matching count in `earlier`.
    pub fn subtract(&mut self, earlier: &[Self]) {
        let is_same = |other: &&Self| {
            (&other.name, &other.scope, other.started_unix_ns)
                == (&self.name, &self.scope, self.started_unix_ns)
        };
        let Some(base) = earlier.iter().find(is_same).map(Self::get_last_reading) else { return };
        self.readings.retain(|reading| reading.elapsed_ns > base.elapsed_ns);
        self.readings.iter_mut().for_each(|reading| *reading = reading.since(base));
    }
}
