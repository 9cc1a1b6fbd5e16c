from made_videos import footage, scene, write_video


def test_a_frame_is_timed_exactly_though_the_whole_video_looks_alike(collection, source):
    frames = list(footage(scene(0), 1, 15, 10))
    write_video(source / "a.mp4", frames, 10)
    collection.index(source)
    for number in (2, 31, 88, 149):
        [found] = collection.search(image=frames[number], target="video").results
        assert abs(found.time - number / 10) < 0.35
    [found] = collection.search(image=scene(5), target="video").results
    assert found.time in (1.5, 4.5, 7.5, 10.5, 13.5)
