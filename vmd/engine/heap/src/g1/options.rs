//! G1's options, and the sizes that follow from them.

use std::time::Duration;

use crate::config::{SPACE_ALIGNMENT, require};
use crate::{HeapConfig, HeapError, HeapSettings};

/// The default bounds of the young generation, as percentages of the capacity.
pub(super) const MIN_YOUNG_PERCENT: usize = 5;
pub(super) const MAX_YOUNG_PERCENT: usize = 60;
const TARGET_REGION_COUNT: usize = 2048;
const MIN_DEFAULT_REGION_SIZE: usize = 1 << 20;
const MAX_REGION_SIZE: usize = 32 << 20;

/// Under HotSpot's names and with its defaults.
#[derive(Clone, Copy, Debug)]
pub struct G1Options {
    /// 0 leaves it to the heap's size. It is rounded up to a power of two.
    pub region_size: usize,
    pub max_gc_pause: Duration,
    /// The program should get this many times as much time as the collector.
    pub gc_time_ratio: u32,
    pub initiating_heap_occupancy_percent: usize,
    pub use_adaptive_ihop: bool,
    pub reserve_percent: usize,
    pub explicit_gc_invokes_concurrent: bool,
    /// Start a cycle after this long without a collection.
    pub periodic_gc_interval: Option<Duration>,
    /// The bounds of the young generation, where the heap's own options give them.
    pub min_young_size: Option<usize>,
    pub max_young_size: Option<usize>,
}

impl Default for G1Options {
    fn default() -> G1Options {
        G1Options {
            region_size: 0,
            max_gc_pause: Duration::from_millis(200),
            gc_time_ratio: 12,
            initiating_heap_occupancy_percent: 45,
            use_adaptive_ihop: true,
            reserve_percent: 10,
            explicit_gc_invokes_concurrent: false,
            periodic_gc_interval: None,
            min_young_size: None,
            max_young_size: None,
        }
    }
}

/// Turns the settings of a generational heap into those of one made of regions.
pub(crate) fn fit_to_regions(config: &HeapConfig, settings: &mut HeapSettings) -> Result<(), HeapError> {
    let G1Options { region_size: given, initiating_heap_occupancy_percent: occupancy, reserve_percent, .. } =
        settings.g1;
    require(occupancy <= 100, format_args!("InitiatingHeapOccupancyPercent ({occupancy}) must be between 0 and 100"))?;
    require(reserve_percent <= 50, format_args!("G1ReservePercent ({reserve_percent}) must be between 0 and 50"))?;
    require(!settings.g1.max_gc_pause.is_zero(), "MaxGCPauseMillis (0) must be at least 1")?;
    let size = if given == 0 { (settings.max_size / TARGET_REGION_COUNT).max(MIN_DEFAULT_REGION_SIZE) } else { given };
    let size = size.clamp(SPACE_ALIGNMENT, MAX_REGION_SIZE).next_power_of_two();
    settings.g1.region_size = size;
    // One region for what lives, and one to allocate in.
    settings.max_size = settings.max_size.next_multiple_of(size).max(2 * size);
    settings.initial_size = settings.initial_size.next_multiple_of(size);

    let is_given = |own: Option<usize>| own.or(config.young_size).or(config.new_ratio).is_some();
    settings.g1.min_young_size = is_given(config.new_size).then_some(settings.new_size);
    settings.g1.max_young_size = is_given(config.max_new_size).then_some(settings.max_new_size);
    let regions = |bytes: usize| (bytes / size).max(1) * size;
    let (least, most) = (settings.initial_size * MIN_YOUNG_PERCENT / 100, settings.max_size * MAX_YOUNG_PERCENT / 100);
    settings.new_size = regions(settings.g1.min_young_size.unwrap_or(least.min(settings.max_new_size)));
    settings.max_new_size = regions(settings.g1.max_young_size.unwrap_or(most)).max(settings.new_size);
    settings.pretenure_size_threshold = 0;
    Ok(())
}
