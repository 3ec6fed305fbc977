//! Streams and events.

use super::Out;
use super::context::FIRST_CONTEXT;
use crate::driver::entry::export;
use crate::driver::error::require;
use crate::driver::queue::Event;
use crate::driver::{Handle, stale};

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

fn create_stream(symbol: &'static str, stream: Out<Handle>, flags: u32) -> i32 {
    export(symbol).run(|driver| {
        require(flags <= NON_BLOCKING, "unknown flags")?;
        stream.set(driver.create_stream(flags != NON_BLOCKING))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> i32 {
    create_stream("cuStreamCreate", stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) -> i32 {
    create_stream("cuStreamCreateWithPriority", stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> i32 {
    export("cuStreamDestroy_v2").cleanup().run(|driver| driver.destroy_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> i32 {
    export("cuStreamSynchronize")
        .cleanup()
        .run(|driver| driver.awaited_stream(stream).map(|stream| driver.finish_stream(stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> i32 {
    export("cuStreamGetCtx").run(|driver| match driver.streams.get(&stream) {
        Some(stream) => context.set(FIRST_CONTEXT + stream.gpu),
        None => driver.resolve(stream).and(context.set(FIRST_CONTEXT + driver.gpu)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) -> i32 {
    export("cuStreamGetFlags").run(|driver| {
        let stream = driver.resolve(stream)?;
        flags.set(if driver.streams[&stream].blocking { 0 } else { NON_BLOCKING })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> i32 {
    export("cuStreamQuery").run(|driver| driver.poll_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> i32 {
    export("cuStreamWaitEvent").cleanup().run(|driver| {
        require(flags == 0, "flags must be 0 outside a capture")?;
        driver.wait_event(stream, event)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> i32 {
    export("cuEventCreate").run(|driver| {
        require(matches!(flags, 0..=3 | 6 | 7), "unknown flags, or INTERPROCESS with timing")?;
        let handle = driver.new_handle();
        driver.events.insert(handle, Event::new(driver.gpu, flags & DISABLE_TIMING == 0));
        event.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> i32 {
    export("cuEventDestroy_v2")
        .cleanup()
        .run(|driver| driver.events.remove(&event).map(drop).ok_or_else(|| stale("event")))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> i32 {
    export("cuEventRecord").cleanup().run(|driver| driver.record(event, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> i32 {
    export("cuEventSynchronize").cleanup().run(|driver| driver.finish_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> i32 {
    export("cuEventQuery").run(|driver| driver.poll_event(event))
}

fn elapsed(symbol: &'static str, milliseconds: Out<f32>, start: Handle, end: Handle) -> i32 {
    export(symbol).run(|driver| {
        let (start, end) = (driver.event_time(start)?, driver.event_time(end)?);
        milliseconds.set(((end.as_secs_f64() - start.as_secs_f64()) * 1e3) as f32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> i32 {
    elapsed("cuEventElapsedTime", milliseconds, start, end)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> i32 {
    elapsed("cuEventElapsedTime_v2", milliseconds, start, end)
}

per_thread! {
    cuStreamSynchronize_ptsz = cuStreamSynchronize(stream: Handle);
    cuStreamQuery_ptsz = cuStreamQuery(stream: Handle);
    cuStreamWaitEvent_ptsz = cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    cuEventRecord_ptsz = cuEventRecord(event: Handle, stream: Handle);
}
