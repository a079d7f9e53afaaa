//! Counts things in use, for each of any number of keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Default)]
pub struct Quota(Arc<Mutex<HashMap<String, usize>>>);

/// Gives its place back when dropped.
pub struct Place {
    quota: Quota,
    key: String,
}

impl Quota {
    /// Never waits. The limit is an argument because a reload can change it.
    pub fn take(&self, key: &str, limit: usize) -> Option<Place> {
        let mut used = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (used.get(key).copied().unwrap_or(0) < limit).then(|| {
            *used.entry(key.into()).or_default() += 1;
            Place { quota: self.clone(), key: key.into() }
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut used = self.quota.0.lock().unwrap_or_else(PoisonError::into_inner);
        match used.get_mut(&self.key) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(used.remove(&self.key)),
        }
    }
}
