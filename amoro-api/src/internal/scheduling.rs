//! The table properties that say when and where a service maintains a table.

use crate::Property;
use crate::PropertyKind::{Flag, Integer, Interval, Number, Text};

/// Whether unattended runs compact a table.
pub const OPTIMIZING_ENABLED: Property = Property::new("self-optimizing.enabled", Flag, "true");
/// The optimizer group that maintains the table.
pub const GROUP: Property = Property::new("self-optimizing.group", Text, "default");
/// Up to 1, the table's share of its group's threads; above that, their number.
pub const QUOTA: Property = Property::new("self-optimizing.quota", Number, "0.5");
/// Of two tables that wait, the one with the higher number goes first.
pub const PRIORITY: Property = Property::new("self-optimizing.priority", Integer, "0");
/// The least time between two unasked compactions.
pub const MIN_PLAN_INTERVAL: Property =
    Property::new("self-optimizing.min-plan-interval", Interval, "60000");
/// How long small files wait for a compaction, however few they are.
pub const MINOR_INTERVAL: Property =
    Property::new("self-optimizing.minor.trigger.interval", Interval, "3600000");
/// How long files wait for a full optimize.
pub const FULL_INTERVAL: Property =
    Property::new("self-optimizing.full.trigger.interval", Interval, "-1");
