---
# Runs `gracestop restart` on one host at a time. A host that fails halts the roll.
# It takes the role's variables, with `gracestop_start` or `gracestop_service`.
#
# For a service that something else starts, give `service_start` (a list of arguments) and
# `service_port` instead. The role then only stops it.
#
# Between two hosts it pauses for `gracestop_pause` seconds, 15 by default. A balancer leaves a host
# that has refused a connection alone for a while, nginx for 10 s, and must have it back before the
# next one goes.
- name: Restart the service, one host at a time
  hosts: service
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  pre_tasks:
    - name: Check, before the stop, that the service can be started again
      ansible.builtin.assert:
        that:
          - service_start is defined and service_start is not string and service_start | length > 0
          - service_port is defined and service_port | int > 0
        fail_msg: Set gracestop_service; or gracestop_start to a list of arguments; or service_start to one, and service_port to a number.
        quiet: true
      when: gracestop_start is not defined and gracestop_service is not defined

    - name: Check the pause
      ansible.builtin.assert:
        that: gracestop_pause | default(15) | string is match('[0-9]+$')
        fail_msg: Set gracestop_pause to a whole number of seconds.
        quiet: true
  roles:
    - gracestop
  tasks:
    - name: Start what the role has only stopped
      when: gracestop_start is not defined and gracestop_service is not defined
      block:
        - name: Start it
          ansible.builtin.command:
            argv: "{{ service_start }}"
          changed_when: true

        - name: Wait until it serves
          ansible.builtin.wait_for:
            port: "{{ service_port }}"
            timeout: 120

    - name: Give the balancer time to take the host back
      ansible.builtin.wait_for:
        timeout: "{{ gracestop_pause | default(15) }}"
      when: gracestop_probe is not skipped and inventory_hostname != ansible_play_hosts_all | last
