//! Ever coarser grids to round numbers and times to.

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
const CLOCK: [i64; 9] =
    [1, 1_000, 1_000_000, SECOND, 10 * SECOND, 60 * SECOND, 600 * SECOND, 3_600 * SECOND, DAY];
const MONTHS: [i64; 3] = [1, 12, 120];
/// From 1970 to the year 10000, which has no spelling.
const DAYS_LEFT: i64 = 2_932_897;

/// Grids are numbered from the finest. All widths are halved, so that none can overflow.
pub trait Grids: Sync {
    type Point: Copy + PartialOrd + Send + Sync;

    /// The length of each grid's step.
    fn steps(&self) -> &[f64];

    /// Half of each sorted point, with an infinity at the nearest number.
    fn halves(points: &[Self::Point]) -> Vec<f64>;

    fn bits(point: Self::Point) -> u64;

    /// A point on its grid moves only if `strictly`. An end that would overflow stays.
    fn round(&self, point: Self::Point, grid: usize, up: bool, strictly: bool) -> Self::Point;

    /// The width that is taken for a range of one value.
    fn lone_width(&self, half: f64) -> f64 {
        half.abs()
    }

    /// The coarsest grid whose step fits into a width.
    fn fitting(&self, width: f64) -> usize {
        coarsest_within(self.steps(), width)
    }

    /// The coarsest grid that the points lie on, by a sample, or else the finest.
    ///
    /// Rounding to that grid, or to a finer one, would hide nothing.
    fn resolution(&self, points: &[Self::Point]) -> usize {
        let sample = || points.iter().step_by(points.len() / 64 + 1);
        let holds = |&grid: &usize| sample().all(|&x| self.round(x, grid, false, false) == x);
        (0..self.steps().len() - 1).rev().find(holds).unwrap_or(0)
    }
}

fn coarsest_within(steps: &[f64], half_width: f64) -> usize {
    steps.partition_point(|step| step / 2.0 <= half_width).saturating_sub(1)
}

/// The steps are 1, 5, 10, 50 and so on, and smaller ones where there are fractions.
pub struct Decimals {
    steps: Vec<f64>,
    /// Each step as a quotient of two exact numbers, which prints as the short decimal meant.
    quotients: Vec<(f64, f64)>,
}

impl Decimals {
    pub fn new(points: &[f64]) -> Self {
        let halves = Self::halves(points);
        let gaps = halves.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0);
        let least = match points.iter().all(|x| x.floor() == *x) {
            true => 0,
            false => gaps.fold(0.1, f64::min).log10().floor() as i32 - 1,
        };
        let most = halves.iter().fold(1.0, |most, x| x.abs().max(most)).log10().ceil() as i32;
        let ten_to = |power: i32| 10f64.powf(power.max(0).into());
        let quotients: Vec<_> = (least.max(-300)..=most.min(306))
            .flat_map(|power| [1.0, 5.0].map(|digit| (digit * ten_to(power), ten_to(-power))))
            .collect();
        Self { steps: quotients.iter().map(|(over, under)| over / under).collect(), quotients }
    }
}

impl Grids for Decimals {
    type Point = f64;

    fn steps(&self) -> &[f64] {
        &self.steps
    }

    fn halves(points: &[f64]) -> Vec<f64> {
        let finite = || points.iter().copied().filter(|x| x.is_finite());
        let (first, last) = (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0));
        points.iter().map(|x| x.max(first).min(last) / 2.0).collect()
    }

    fn bits(point: f64) -> u64 {
        point.to_bits()
    }

    fn round(&self, point: f64, grid: usize, up: bool, strictly: bool) -> f64 {
        let ((over, under), way) = (self.quotients[grid], if up { 1.0 } else { -1.0 });
        let mirrored = point * way;
        let count = (mirrored * under / over).round_ties_even();
        let nearest = count * over / under;
        let further = nearest < mirrored || (strictly && nearest == mirrored && point != 0.0);
        let end = (count + f64::from(further)) * over / under;
        // Adding zero takes the sign off a zero.
        (if end.is_finite() && end > mirrored { end * way } else { point }) + 0.0
    }

    /// Only a power of ten.
    fn fitting(&self, width: f64) -> usize {
        coarsest_within(&self.steps, width) & !1
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum TimeKind {
    Date,
    TimeOfDay,
    Duration,
}

/// The steps are those of the clock and then, for dates, months, years and decades.
pub struct Calendar {
    kind: TimeKind,
    steps: Vec<f64>,
    /// The steps of one length, and a day, in ticks.
    fixed: Vec<i64>,
    day: i64,
}

impl Calendar {
    /// Points count ticks of that many nanoseconds, which is a day at most.
    pub fn new(kind: TimeKind, tick: i64) -> Self {
        let tick = tick.clamp(1, DAY);
        let day = DAY / tick;
        let mut fixed: Vec<_> = CLOCK.iter().map(|step| step / tick).filter(|&n| n > 0).collect();
        if kind == TimeKind::Duration {
            fixed.extend([10, 100, 1000].map(|days| days * day));
        }
        let mut steps: Vec<_> = fixed.iter().map(|&step| step as f64).collect();
        if kind == TimeKind::Date {
            steps.extend(MONTHS.map(|months| months as f64 * 30.4 * day as f64));
        }
        Self { kind, steps, fixed, day }
    }

    /// The start of the step that holds `point`, or of the one after it.
    fn floor(&self, point: i64, grid: usize, ahead: i64) -> Option<i64> {
        if let Some(&step) = self.fixed.get(grid) {
            return point.div_euclid(step).checked_add(ahead)?.checked_mul(step);
        }
        let step = MONTHS[grid - self.fixed.len()];
        let month = month_of(point.div_euclid(self.day));
        first_day((month.div_euclid(step) + ahead) * step).checked_mul(self.day)
    }
}

impl Grids for Calendar {
    type Point = i64;

    fn steps(&self) -> &[f64] {
        &self.steps
    }

    fn halves(points: &[i64]) -> Vec<f64> {
        points.iter().map(|&x| x as f64 / 2.0).collect()
    }

    fn bits(point: i64) -> u64 {
        point as u64
    }

    fn round(&self, point: i64, grid: usize, up: bool, strictly: bool) -> i64 {
        // The ceiling of a point is one step above the floor of the point before it.
        let from = point.checked_sub((up != strictly).into());
        let end = from.and_then(|from| self.floor(from, grid, up.into())).unwrap_or(point);
        let (first, last) = match self.kind {
            TimeKind::Date => (i64::MIN, DAYS_LEFT.saturating_mul(self.day) - 1),
            TimeKind::TimeOfDay => (0, self.day - 1),
            TimeKind::Duration => (i64::MIN, i64::MAX),
        };
        if up { end.min(last).max(point) } else { end.max(first).min(point) }
    }

    fn lone_width(&self, half: f64) -> f64 {
        if self.kind == TimeKind::Date { 365.0 * self.day as f64 } else { half.abs() }
    }
}

/// Months and days count from January 1970. Years start in March here, so a leap day comes last.
fn first_day(month: i64) -> i64 {
    let (year, month) = (1970 + (month - 2).div_euclid(12), (month - 2).rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    365 * year + leap_days + (153 * month + 2) / 5 - 719_468
}

fn month_of(day: i64) -> i64 {
    // 400 years have 146,097 days, and the guess is off by one at most.
    let guess = (i128::from(day) * 4800).div_euclid(146_097) as i64;
    guess - 1 + i64::from(first_day(guess) <= day) + i64::from(first_day(guess + 1) <= day)
}
