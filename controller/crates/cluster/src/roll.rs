//! A copy of the cluster's keys.

use std::collections::{BTreeMap, HashMap};

use crate::Member;

const MEMBERS: &str = "members/";
const WORKERS: &str = "workers/";

pub fn member_key(id: &str) -> String {
    format!("{MEMBERS}{id}")
}

pub fn is_member_key(key: &str) -> bool {
    key.starts_with(MEMBERS)
}

pub fn worker_key(name: &str, holder: &str) -> String {
    format!("{WORKERS}{name}/{holder}")
}

/// With each entry is the revision at which its key was made.
#[derive(Default)]
pub struct Roll {
    members: HashMap<String, (i64, Member)>,
    /// By worker and holder.
    workers: BTreeMap<(String, String), i64>,
}

impl Roll {
    /// A key that cannot be read is a newer release's, and is passed over.
    pub fn put(&mut self, key: &str, value: &[u8], created: i64) {
        if let Some((id, member)) = key.strip_prefix(MEMBERS).zip(serde_json::from_slice(value).ok()) {
            self.members.insert(id.to_owned(), (created, member));
        } else if let Some(entry) = worker_entry(key) {
            self.workers.insert(entry, created);
        }
    }

    pub fn delete(&mut self, key: &str) {
        if let Some(id) = key.strip_prefix(MEMBERS) {
            self.members.remove(id);
        } else if let Some(entry) = worker_entry(key) {
            self.workers.remove(&entry);
        }
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.get(id).map(|(_, member)| member)
    }

    /// Oldest first.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let mut members: Vec<_> = self.members.values().collect();
        members.sort_by_key(|(created, _)| created);
        members.into_iter().map(|(_, member)| member)
    }

    /// Those to which the worker connected last come first.
    pub fn holders(&self, worker: &str) -> impl Iterator<Item = &Member> {
        let entries = self.workers.range((worker.to_owned(), String::new())..);
        let mut entries: Vec<_> = entries.take_while(|((name, _), _)| name == worker).collect();
        entries.sort_by_key(|(_, created)| -**created);
        entries.into_iter().filter_map(|((_, holder), _)| self.member(holder))
    }

    pub fn workers_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a String> {
        self.workers.keys().filter(move |(_, holder)| holder == id).map(|(name, _)| name)
    }
}

fn worker_entry(key: &str) -> Option<(String, String)> {
    let (name, holder) = key.strip_prefix(WORKERS)?.rsplit_once('/')?;
    Some((name.to_owned(), holder.to_owned()))
}
