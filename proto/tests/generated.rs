use std::{error::Error, fs, path::Path};

#[test]
fn generated_code_is_fresh() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files =
        fs::read_dir(root.join("posel/v1"))?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let out = tempfile::tempdir()?;
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".")
        .btree_map(".")
        .out_dir(out.path())
        .compile_fds(protox::compile(files, [root])?)?;

    let fresh = fs::read_to_string(out.path().join("posel.v1.rs"))?;
    let committed = root.join("src/generated.rs");
    if fs::read_to_string(&committed)? != fresh {
        fs::write(&committed, fresh)?;
        return Err("src/generated.rs was stale and has been written again: commit it".into());
    }
    Ok(())
}
