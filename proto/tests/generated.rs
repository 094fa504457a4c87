use std::{error::Error, fs, path::Path};

#[test]
fn generated_code_is_fresh() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files =
        fs::read_dir(root.join("posel/v1"))?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, [root])?;
    let encoded = prost::Message::encode_to_vec(&descriptors);
    let out = tempfile::tempdir()?;
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".")
        .btree_map(".")
        .out_dir(out.path())
        .compile_fds(descriptors)?;

    let mut stale = Vec::new();
    for (name, fresh) in [("generated.rs", fs::read(out.path().join("posel.v1.rs"))?), ("descriptors.bin", encoded)] {
        let committed = root.join("src").join(name);
        if fs::read(&committed)? != fresh {
            fs::write(&committed, fresh)?;
            stale.push(name);
        }
    }
    if stale.is_empty() {
        Ok(())
    } else {
        Err(format!("{stale:?} in src were stale and have been written again").into())
    }
}
