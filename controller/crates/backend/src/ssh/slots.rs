use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

/// State that connections share by key. Each slot has its own lock, so that one slow host holds up no other.
pub(super) struct Slots<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> Slots<K, V> {
    pub fn get(&self, key: K) -> Arc<V> {
        self.0.lock().entry(key).or_default().clone()
    }
}
