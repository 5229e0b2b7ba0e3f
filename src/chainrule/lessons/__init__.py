"""Lessons: Markdown in which `chainrule` blocks and placeholders are worked out."""

from chainrule.lessons.lesson import Lesson, lesson_names, lesson_path

__all__ = ["Lesson", "lesson_names", "lesson_path"]
