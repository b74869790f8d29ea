use std::collections::BTreeMap;

/// A map that can be read as it stood at any block.
#[derive(Debug, Clone)]
pub(super) struct History<K, V>(BTreeMap<K, Vec<(u64, V)>>);

impl<K: Ord, V: Copy + Default> History<K, V> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn get(&self, key: &K, block: u64) -> V {
        let versions = self.0.get(key).map_or(&[][..], Vec::as_slice);
        let version = versions.iter().rfind(|(since, _)| *since <= block);
        version.map_or_else(V::default, |(_, value)| *value)
    }

    /// `block` is the newest one.
    pub(super) fn set(&mut self, key: K, block: u64, value: V) {
        self.versions(key).push((block, value));
    }

    /// Changes a value at every block, from the first on.
    pub(super) fn rewrite(&mut self, key: K, change: impl Fn(V) -> V) {
        for (_, value) in self.versions(key) {
            *value = change(*value);
        }
    }

    pub(super) fn forget_after(&mut self, block: u64) {
        for versions in self.0.values_mut() {
            versions.retain(|(since, _)| *since <= block);
        }
    }

    fn versions(&mut self, key: K) -> &mut Vec<(u64, V)> {
        self.0.entry(key).or_insert_with(|| vec![(0, V::default())])
    }
}
