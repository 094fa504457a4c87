//! Frames of other origins. A page's script cannot look into them, so each is read and acted on by itself.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{Context, Error, cdp::text, observation::Reading};

const MOST_FRAMES: usize = 20;
/// For all of a page's frames, so that a busy advertisement does not cost the page.
const READING_PATIENCE: Duration = Duration::from_secs(10);

pub struct Frame {
    pub id: String,
    /// Its own if it has a process of its own, and otherwise that of the frame around it.
    pub session: String,
    /// The frame around it, and its element's number there.
    pub outer: Option<(Arc<Frame>, u64)>,
}

/// Where in a reading a frame's lines belong.
#[derive(Deserialize)]
pub struct Gap {
    element: u64,
    line: usize,
    depth: usize,
}

impl Frame {
    /// The frames around it, from the inside out, each with the element that leads in.
    pub fn surroundings(&self) -> impl Iterator<Item = &(Arc<Self>, u64)> {
        std::iter::successors(self.outer.as_ref(), |(frame, _)| frame.outer.as_ref())
    }
}

impl Context {
    pub(crate) fn main_frame(&self) -> Result<Arc<Frame>, Error> {
        self.tab(|tab| Arc::new(Frame { id: tab.target.clone(), session: tab.session.clone(), outer: None }))
    }

    /// Reads the tab in use, with each frame's lines in their place.
    pub(crate) async fn read_frames(&self, full: bool) -> Result<Reading, Error> {
        let main = self.main_frame()?;
        let mut reading = self.script_in(&main, "read", json!([self.seen.last_reference, full])).await?;
        let (deadline, mut allowance) = (Instant::now() + READING_PATIENCE, MOST_FRAMES);
        self.fill_gaps(&main, &mut reading, full, deadline, &mut allowance).await;
        Ok(reading)
    }

    async fn fill_gaps(
        &self,
        frame: &Arc<Frame>,
        reading: &mut Reading,
        full: bool,
        deadline: Instant,
        allowance: &mut usize,
    ) {
        if reading.gaps.is_empty() {
            return;
        }
        let tree = std::mem::take(&mut reading.tree);
        let (mut lines, mut taken) = (tree.split_inclusive('\n'), 0);
        for Gap { element, line, depth } in std::mem::take(&mut reading.gaps) {
            reading.tree.extend(lines.by_ref().take(line.saturating_sub(taken)));
            taken = line;
            let read = async {
                *allowance = allowance.checked_sub(1)?;
                let inner = self.inner_frame(frame, element).await.ok()?;
                let part: Reading = self.script_in(&inner, "read", json!([reading.last_reference, full])).await.ok()?;
                Some((inner, part))
            };
            let indent = " ".repeat(depth);
            let Ok(Some((inner, mut part))) = timeout_at(deadline, read).await else {
                reading.tree += &format!("{indent}(not read)\n");
                continue;
            };
            reading.homes.extend(part.references.iter().map(|reference| (*reference, inner.clone())));
            Box::pin(self.fill_gaps(&inner, &mut part, full, deadline, allowance)).await;
            reading.tree.extend(part.tree.split_inclusive('\n').flat_map(|line| [indent.as_str(), line]));
            reading.homes.extend(part.homes);
            reading.last_reference = part.last_reference;
            reading.is_cut |= part.is_cut;
        }
        reading.tree.extend(lines);
    }

    async fn inner_frame(&self, outer: &Arc<Frame>, element: u64) -> Result<Arc<Frame>, Error> {
        let mut call = self.script_call(outer, "frame", json!([element])).await?;
        call["objectGroup"] = "frame".into();
        let object = self.command_in(&outer.session, "Runtime.evaluate", call).await?;
        let object = json!({"objectId": object["result"]["objectId"]});
        let described = self.command_in(&outer.session, "DOM.describeNode", object).await?;
        self.connection().send(Some(&outer.session), "Runtime.releaseObjectGroup", json!({"objectGroup": "frame"}));
        let id = text(&described["node"]["frameId"]).to_owned();
        let session = self.tab(|tab| tab.frames.get(&id).unwrap_or(&outer.session).clone())?;
        Ok(Arc::new(Frame { id, session, outer: Some((outer.clone(), element)) }))
    }

    /// Calls a function in every frame that the tab has now, whether or not a snapshot has shown it.
    pub(crate) async fn script_everywhere(&self, function: &str, arguments: Value) -> Result<Vec<Value>, Error> {
        let sessions: Vec<_> = self.tab(|tab| tab.frames.values().chain([&tab.session]).cloned().collect())?;
        let mut results = Vec::new();
        for session in sessions {
            let mut trees = vec![self.command_in(&session, "Page.getFrameTree", json!({})).await?["frameTree"].take()];
            while let Some(mut tree) = trees.pop() {
                trees.extend(tree["childFrames"].as_array_mut().map(std::mem::take).unwrap_or_default());
                let frame = Frame { id: text(&tree["frame"]["id"]).to_owned(), session: session.clone(), outer: None };
                results.push(self.script_in(&frame, function, arguments.clone()).await?);
            }
        }
        Ok(results)
    }
}
